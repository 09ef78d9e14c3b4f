"""Small fitted models of each kind, for the tests of saving, streaming and export."""

import json
from functools import cache

import numpy as np
import safetensors.torch

import gatewise as gw
from gatewise.data import Dataset
from gatewise.deployment.model_file import compute_checksum, read_header_and_tensors
from gatewise.networks import FrontConfig, ImageConfig, RecurrentConfig

KINDS = ("classifier", "front_classifier", "regressor", "forecaster", "image_classifier")
CHANNELS = ("ax", "ay", "az")
LABELS = np.array(["NA", "=1+1", "größe"] * 4)
FAST_PARAMETERS = {"epochs": 3, "learning_rate": 0.03, "random_state": 0}


def make_recordings(sample_count=12, step_count=14):
    """Make sequences with channels on different scales and 10% missing values."""
    generator = np.random.default_rng(step_count)
    X = generator.normal([0, 100, -5], [1, 20, 0.1], size=(sample_count, step_count, 3)).astype(np.float32)
    X[generator.random(X.shape) < 0.1] = np.nan
    return X


def make_images(sample_count=12):
    return np.random.default_rng(0).uniform(0, 255, size=(sample_count, 8, 10)).astype(np.float32)


def make_prices(row_count=80):
    return (100 + np.random.default_rng(0).normal(size=(row_count, 2)).cumsum(axis=0)).astype(np.float32)


@cache
def get_fitted_model(kind):
    """Fit a model of one of `KINDS`. It is cached, so tests must not modify it."""
    if kind == "classifier":
        network = RecurrentConfig(hidden_size=6, dense_size=5, stride=3)
        model = gw.SequenceClassifier(candidate="nipuna", network=network, **FAST_PARAMETERS)
        return model.fit(Dataset(make_recordings(), LABELS, channels=CHANNELS, rate=50.0))
    if kind == "front_classifier":
        front = FrontConfig(segments=4, width=5, filters=16, points=2, readout_filters=48, readout_stride=2)
        network = RecurrentConfig(hidden_size=6, dense_size=5, front=front, pooling="mean_max")
        return gw.SequenceClassifier(network=network, **FAST_PARAMETERS).fit(make_recordings(), LABELS)
    if kind == "regressor":
        network = RecurrentConfig(hidden_size=6, num_layers=2, dense_size=5, bidirectional=False, pooling="last")
        model = gw.SequenceRegressor(cell="lstm", causal=True, network=network, **FAST_PARAMETERS)
        return model.fit(make_recordings(), np.linspace(900, 1100, 12))
    if kind == "forecaster":
        network = RecurrentConfig(hidden_size=6, dense_size=5, bidirectional=False, pooling="last")
        return gw.Forecaster(lookback=6, horizon=3, network=network, **FAST_PARAMETERS).fit(make_prices())
    model = gw.ImageClassifier("nipuna", network=ImageConfig(filters=(2, 3), dense_size=5), **FAST_PARAMETERS)
    return model.fit(make_images(), [3, 7] * 6)


def make_inputs(kind):
    """Make a batch in the input format of that model's exported graph."""
    if kind == "forecaster":
        return make_prices().reshape(4, 20, 2)
    return make_images(4) if kind == "image_classifier" else make_recordings(4, 10)


def predict_batch(model, X):
    """Compute the probabilities, values or forecasts for `X` with the estimator's methods."""
    if isinstance(model, gw.Forecaster):
        return np.stack([model.predict(history) for history in X])
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def update_header(path, change):
    """Apply `change` to the header and recompute the checksum, so that loading reaches the later checks."""
    header, tensors = read_header_and_tensors(path)
    del header["sha256"]
    change(header)
    header["sha256"] = compute_checksum(header, tensors)
    safetensors.torch.save_file(tensors, path, {"gatewise": json.dumps(header)})
