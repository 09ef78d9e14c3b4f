"""Aeon's MiniRocket classifier with its defaults, on as many threads as the others."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

PACKAGES = ("aeon", "numba", "scikit-learn")


def prepare_classifier(X_train: Any, X_test: Any, seed: int, threads: int, epochs: int | None) -> tuple[Any, Any, Any]:
    from aeon.classification.convolution_based import MiniRocketClassifier  # Only its own environment has aeon.

    create_classifier = partial(MiniRocketClassifier, random_state=seed, n_jobs=threads)
    step_count = max(len(sample) for part in (X_train, X_test) for sample in part)
    X_train, X_test = to_dense_array(X_train, step_count), to_dense_array(X_test, step_count)
    # Numba compiles here, and not in the timed fit.
    noise = np.random.default_rng(0).normal(size=(4, X_train.shape[1], 16)).astype(np.float32)
    create_classifier().fit(noise, np.array([0, 1, 0, 1])).predict(noise)
    return create_classifier(), X_train, X_test


def to_dense_array(samples: Any, step_count: int) -> NDArray[np.float32]:
    """Return shape `(samples, channels, step_count)`, with NaN interpolated linearly and short samples zero-padded."""
    X = np.zeros((len(samples), samples[0].shape[1], step_count), np.float32)
    for row, sample in zip(X, samples, strict=True):
        row[:, : len(sample)] = sample.T
        for channel in np.flatnonzero(np.isnan(sample).any(axis=0)):
            observed_steps = np.flatnonzero(~np.isnan(sample[:, channel]))
            times = np.arange(len(sample))
            row[channel, times] = (
                np.interp(times, observed_steps, sample[observed_steps, channel]) if len(observed_steps) else 0
            )
    return X
