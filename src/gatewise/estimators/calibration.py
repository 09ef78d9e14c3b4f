"""Fitting a `LogitCalibration` to out-of-sample logits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gatewise.data import Dataset
from gatewise.data.splitting import make_folds
from gatewise.estimators.input_adapters import InputAdapter
from gatewise.estimators.network_builders import NetworkBuilder
from gatewise.estimators.target_encoders import compute_log_priors
from gatewise.estimators.trainer import Trainer
from gatewise.exceptions import ConstantInputError, DivergenceError, InputError
from gatewise.networks import Network
from gatewise.networks.calibration import LogitCalibration
from gatewise.training import Examples, Objective, run_inference

_FOLD_COUNT = 2
# A validation set of this size calibrates the fitted network directly, without further training.
_MIN_VALIDATION_COUNT = 20
# A fold gets its fraction of the updates. Without a feature extractor, fewer than this leave its logits far too small.
_MIN_FOLD_UPDATE_COUNT = 1000
# Further folds add little once this many samples have been held out.
_SUFFICIENT_SAMPLE_COUNT = 500
_MIN_SAMPLE_COUNT = 6
# A positive scale keeps the ranking of classes and samples, even where the labels are unpredictable.
_MIN_SCALE, _MAX_SCALE = 0.01, 20.0
# The weight of the penalty on `(scale - 1) ** 2`, which decides where the logits carry little evidence.
_SCALE_PENALTY = 0.25
# Misclassified samples assumed beyond those seen, so that a few correct ones do not imply certainty.
_PSEUDO_ERROR_COUNT = 0.5
# Priors count as equal unless they gain this much log-likelihood, since a shift toward them can change a prediction.
_MIN_PRIOR_GAIN = 0.5
_BISECTION_STEPS = 30

Indices = NDArray[np.int64]


class HeldOutLogits(NamedTuple):
    """A network's logits for samples that it was not trained on."""

    logits: Tensor
    """Shape `(sample_count, class_count)`."""
    class_indices: Tensor
    """The true classes, shape `(sample_count,)`."""
    weights: Tensor | None


@dataclass(frozen=True)
class Calibrator:
    """Calibrates a trained classifier. The fields are the parts of its estimator, with which folds are trained."""

    input_adapter: InputAdapter
    network_builder: NetworkBuilder
    trainer: Trainer
    objective: Objective

    def calibrate_network(
        self, network: Network, data: Dataset, examples: Examples, validation: Examples | None, epoch_count: int
    ) -> None:
        """Set `network.calibration`, unless too few samples can be held out.

        Args:
            network: The trained network.
            data: Its training data, which determines the folds.
            examples: The same samples, encoded.
            validation: The validation set, if any.
            epoch_count: The number of epochs for which `network` was trained.
        """
        if validation is not None and len(validation.inputs) >= _MIN_VALIDATION_COUNT:
            parts = [HeldOutLogits(run_inference(network, validation.inputs), validation.targets, validation.weights)]
        else:
            parts = list(self._compute_fold_logits(network, data, examples, epoch_count))
        if parts:
            network.calibration = fit_calibration(parts, compute_log_priors(examples, network.spec.output_size)).eval()

    def _compute_fold_logits(
        self, network: Network, data: Dataset, examples: Examples, epoch_count: int
    ) -> Iterator[HeldOutLogits]:
        """Train networks like `network` on folds of `data`, and yield their logits for the held-out samples."""
        seed, spec, weights = self.trainer.draw_seed(), network.spec, examples.weights
        update_count = epoch_count * self.trainer.count_batches(len(data))
        min_update_count = 0 if network.has_fitted_features else _MIN_FOLD_UPDATE_COUNT
        update_count = min(update_count, max(math.ceil(update_count / _FOLD_COUNT), min_update_count))

        def take_examples(indices: Indices) -> tuple[Dataset, Examples]:
            subset = data.take(indices)
            inputs = self.input_adapter.to_inputs(subset, examples.inputs)
            return subset, Examples(inputs, examples.targets[indices], None if weights is None else weights[indices])

        for index, (train, test) in enumerate(make_calibration_splits(data, _FOLD_COUNT, seed)):
            if weights is not None and not (weights[train].any() and weights[test].any()):
                continue
            (subset, training), (_, held_out) = take_examples(train), take_examples(test)
            trainer = self.trainer.with_epochs(math.ceil(update_count / self.trainer.count_batches(len(train))))
            build = partial(self.network_builder.build_network, subset, training, spec.output_size, spec)
            try:
                fold_network, _ = trainer.fit_network(
                    build, training, self.objective, seed=seed + index, title="Calibrating"
                )
            except (ConstantInputError, DivergenceError):
                continue  # The failure is specific to this fold, since `network` did train.
            if (logits := run_inference(fold_network, held_out.inputs)).isfinite().all():
                yield HeldOutLogits(logits, held_out.targets, held_out.weights)


def make_calibration_splits(data: Dataset, fold_count: int, seed: int) -> list[tuple[Indices, Indices]]:
    """Choose the folds whose held-out logits calibrate a classifier.

    Args:
        data: The training samples, with `y`, and with `groups` if known.
        fold_count: The number of folds to divide `data` into. Only as many as needed are returned.
        seed: Seeds the assignment to folds.

    Returns:
        `(train, test)` indices that share no group and no recording step. A test sample's class is always in its
        training part. The list is empty if too few samples can be held out.
    """
    try:
        folds = make_folds(data, fold_count, seed=seed)
    except InputError:
        return []
    labels = np.asarray(data.y)
    splits: list[tuple[Indices, Indices]] = []
    held_out_count = 0
    for train, test in sorted(folds, key=lambda split: -len(split[0])):
        test = test[np.isin(labels[test], labels[train])]
        if len(test) and held_out_count < _SUFFICIENT_SAMPLE_COUNT:
            splits.append((train, test))
            held_out_count += len(test)
    return splits if held_out_count >= _MIN_SAMPLE_COUNT else []


def fit_calibration(parts: Sequence[HeldOutLogits], log_priors: Tensor) -> LogitCalibration:
    """Find the scale of the logits that maximizes the likelihood of held-out samples.

    A scale above 1 sharpens the probabilities. A scale below 1 moves them toward the class priors.

    Args:
        parts: The held-out logits of one or more networks.
        log_priors: The log of each class's weighted fraction of the training data, shape `(class_count,)`.
    """
    logits = torch.cat([part.logits for part in parts]).double()
    sample_count, class_count = logits.shape
    weights = torch.cat([torch.ones(len(part.logits)) if part.weights is None else part.weights for part in parts])
    weights = weights.double() / weights.double().mean()
    error_rate = _PSEUDO_ERROR_COUNT / (sample_count + 2 * _PSEUDO_ERROR_COUNT)
    targets = torch.full_like(logits, error_rate / (class_count - 1))
    targets.scatter_(1, torch.cat([part.class_indices for part in parts])[:, None], 1 - error_rate)

    prior_gain = sample_count * float(log_priors.exp() @ (log_priors + math.log(class_count)))
    zeros = torch.zeros(class_count)
    origin = log_priors if prior_gain > _MIN_PRIOR_GAIN else zeros
    small_scale, small_loss = _find_best_scale(logits, origin, targets, weights, _MIN_SCALE, 1.0)
    large_scale, large_loss = _find_best_scale(logits, zeros, targets, weights, 1.0, _MAX_SCALE)
    if small_loss < large_loss:
        return LogitCalibration(small_scale, (1 - small_scale) * origin)
    return LogitCalibration(large_scale, zeros)


def _find_best_scale(
    logits: Tensor, origin: Tensor, targets: Tensor, weights: Tensor, lower: float, upper: float
) -> tuple[float, float]:
    """Minimize the penalized cross-entropy of `origin + scale * (logits - origin)`, which is convex in `scale`.

    Returns:
        The best `scale` from `lower` to `upper`, and its loss.
    """
    direction = logits - origin
    for _ in range(_BISECTION_STEPS):
        scale = math.sqrt(lower * upper)
        log_probabilities = (origin + scale * direction).log_softmax(dim=1)
        slope = float(weights @ ((log_probabilities.exp() - targets) * direction).sum(dim=1))
        lower, upper = (lower, scale) if slope + 2 * _SCALE_PENALTY * (scale - 1) > 0 else (scale, upper)
    return scale, _SCALE_PENALTY * (scale - 1) ** 2 - float(weights @ (targets * log_probabilities).sum(dim=1))
