"""A ridge regression from the features of a wide filter bank to class scores."""

import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from gatewise.networks.config import FrontConfig
from gatewise.networks.features.bank import FilterBank, compute_gains

ReadoutBatch = tuple[Tensor, Tensor | None, Tensor, Tensor]
"""Preprocessed samples, their lengths, their one-hot targets of shape `(batch, class_count)`, and their weights."""

_SEGMENT_COUNT = 3
_MAX_FEATURE_VALUE = 3.0
_SAMPLES_PER_CHUNK = 1024


class RidgeReadout(nn.Module):
    """Scores each class for a whole sample: near 1 for the true class, and near 0 for the others.

    Attributes:
        group_sizes: The number of features of each type: mean activation, its slope and its curvature over the three
            segments, mean magnitude, and peak.
    """

    mean: Tensor
    gain: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, channel_count: int, class_count: int, config: FrontConfig) -> None:
        super().__init__()
        self.bank, self.stride = FilterBank(channel_count, config.readout_filters), config.readout_stride
        self.group_sizes = [config.readout_filters, *[math.ceil(config.readout_filters / self.stride)] * 4]
        self.register_buffer("mean", torch.zeros(sum(self.group_sizes)))
        self.register_buffer("gain", torch.ones(sum(self.group_sizes)))
        self.register_buffer("weight", torch.zeros(class_count, sum(self.group_sizes)))
        self.register_buffer("bias", torch.zeros(class_count))

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        features = self._standardize_features(self._compute_features(x, lengths))
        return nn.functional.linear(features, self.weight, self.bias)

    def fit(self, load_batches: Callable[[int | None], Iterable[ReadoutBatch]], sample_count: int) -> None:
        """Fit the feature scaling and the regression. The filter bank must be fitted.

        Args:
            load_batches: Yields a random subset of at most the given number of samples, or all samples for None.
            sample_count: The size of the training set.
        """
        from gatewise.networks.features import ridge  # Prediction does not import SciPy.

        use_dual = sample_count <= len(self.mean)
        scale, scaled_chunk = self._fit_scaling(load_batches(None if use_dual else 2 * _SAMPLES_PER_CHUNK))

        def load_chunks() -> Iterator[list[Tensor]]:
            for features, *rest in self._iterate_chunks(load_batches(None), _SAMPLES_PER_CHUNK):
                yield [self._standardize_features(features).mul_(scale), *rest]

        if use_dual:
            coefficients, self.bias[:] = ridge.solve_dual(*scaled_chunk)
        else:
            coefficients, self.bias[:] = ridge.solve_primal(load_chunks, len(self.mean), len(self.bias))
        self.weight.copy_(coefficients.T * scale)

    def estimate_error(self, batches: Iterable[ReadoutBatch]) -> float:
        """Compute the mean squared leave-one-out error on a few hundred samples. Sets `mean` and `gain`."""
        from gatewise.networks.features import ridge

        _, (features, targets, _) = self._fit_scaling(batches)
        return float(ridge.compute_leave_one_out_errors(features, targets).square().mean())

    def _fit_scaling(self, batches: Iterable[ReadoutBatch]) -> tuple[Tensor, list[Tensor]]:
        """Set `mean` and `gain`. Returns each feature's relevance, and `batches` as one chunk that is scaled by it."""
        features, targets, weights = next(self._iterate_chunks(batches))
        self.mean.copy_(weights @ features / weights.sum())
        groups = features.split(self.group_sizes, dim=1)
        self.gain.copy_(torch.cat([compute_gains(group) for group in groups]))
        self._standardize_features(features)  # `groups` holds views of `features`.
        scale = torch.cat([_compute_relevance(group, targets).expand(group.shape[1]) for group in groups])
        scale = scale / scale.max()
        return scale, [features.mul_(scale), targets, weights]

    def _compute_features(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        means, peaks = self.bank(x, lengths, _SEGMENT_COUNT)
        activations, (strided_activations, magnitudes) = means[:, :, 0], means[..., :: self.stride].unbind(dim=2)
        first, middle, last = strided_activations.unbind(dim=1)
        strided = [last - first, first + last - 2 * middle, magnitudes.sum(dim=1), peaks[:, :: self.stride]]
        return torch.cat([activations.sum(dim=1), *strided], dim=1)

    def _standardize_features(self, features: Tensor) -> Tensor:
        return features.sub_(self.mean).mul_(self.gain).clamp_(-_MAX_FEATURE_VALUE, _MAX_FEATURE_VALUE)

    def _iterate_chunks(self, batches: Iterable[ReadoutBatch], chunk_size: float = torch.inf) -> Iterator[list[Tensor]]:
        """Yield the features, targets and weights of about `chunk_size` samples at a time."""
        parts = []
        for x, lengths, targets, weights in batches:
            parts.append((self._compute_features(x, lengths), targets, weights))
            if sum(len(part[1]) for part in parts) >= chunk_size:
                yield _concatenate_and_clear(parts)
        if parts:
            yield _concatenate_and_clear(parts)


def _concatenate_and_clear(parts: list[tuple[Tensor, Tensor, Tensor]]) -> list[Tensor]:
    columns = [torch.cat(column) for column in zip(*parts, strict=True)]
    parts.clear()
    return columns


def _compute_relevance(features: Tensor, targets: Tensor) -> Tensor:
    """Compute the fraction of the variance of one feature group that the classes explain, in excess of chance.

    Features that depend on the position in a sample are informative in aligned recordings, but not in random windows.
    """
    counts = targets.sum(dim=0)
    sums = targets.T @ features - counts[:, None] * features.mean(dim=0)
    explained = (sums.square() / counts.clamp(min=1)[:, None]).sum()
    total = len(features) * features.var(dim=0, correction=0).sum()
    chance = max(1, int(counts.count_nonzero()) - 1) / max(1, len(features) - 1)
    return (explained / total.clamp(min=1e-6) - chance).clamp(min=0.1 * chance)
