"""A bank of random dilated filters, with thresholds fitted to the data."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gatewise.data import Sequences
from gatewise.kernels.ops.filters import FilterTables, ResponseSummaries, summarize_responses
from gatewise.kernels.ops.filters.reference import compute_responses
from gatewise.kernels.ops.filters.tables import GROUP_SIZE, LAG_COUNT, TAP_COUNT
from gatewise.networks.batching import to_tensor

# The fractions of the filters that difference their signal, that smooth it, and that respond to its mean level.
_DIFFERENCED_FRACTION, _SMOOTHED_FRACTION, _LEVEL_FRACTION = 0.4, 0.5, 0.125
_MAX_MIXED_CHANNELS = 9
# A filter's activation rises from 0 to 1 over this quantile range. A step function would flip on a rounding error.
_RAMP_QUANTILE_RANGE = 0.06
_MIN_RAMP_WIDTH = 0.01  # In standard deviations of the responses.
_THRESHOLD_RESPONSE_COUNT, _MAX_THRESHOLD_SAMPLES, _MAX_THRESHOLD_STEPS = 1024, 64, 2**15
_MAX_LENGTH_FACTOR, _MIN_CROP_LENGTH = 4, 2**12
_STD_REGULARIZATION = 0.1


def compute_gains(features: Tensor) -> Tensor:
    """Compute `1 / std` for each column of `features`, regularized so that a nearly constant one is not amplified."""
    std = features.std(dim=0, correction=0)
    std += _STD_REGULARIZATION * std.mean()
    return torch.where(std > 1e-6, 1 / std, 0)


def select_threshold_samples(samples: Sequences, order: NDArray[np.int64], step_count: int) -> list[Tensor]:
    """Select the first `samples` in `order` for `FilterBank.fit`.

    A sample far longer than the typical `step_count` is cropped, since its responses take kilobytes per step.
    """
    indices = order[: min(_MAX_THRESHOLD_SAMPLES, 1 + _MAX_THRESHOLD_STEPS // step_count)]
    starts = samples.starts[indices]
    lengths = samples.lengths[indices].clip(max=max(_MAX_LENGTH_FACTOR * step_count, _MIN_CROP_LENGTH))
    return [to_tensor(samples.frames[start:][:length]) for start, length in zip(starts, lengths, strict=True)]


class FilterBank(nn.Module):
    """Untrained filters, in groups of `GROUP_SIZE` that share a mix of channels. `FilterTables` defines the buffers."""

    mixing: Tensor
    lags: Tensor
    terms: Tensor
    dilations: Tensor
    weights: Tensor

    def __init__(self, channel_count: int, filter_count: int) -> None:
        super().__init__()
        group_count = filter_count // GROUP_SIZE
        self.register_buffer("mixing", torch.zeros(group_count, channel_count))
        self.register_buffer("lags", torch.zeros(group_count, LAG_COUNT, dtype=torch.int64))
        self.register_buffer("terms", torch.zeros(group_count, LAG_COUNT))
        self.register_buffer("dilations", torch.ones(group_count, dtype=torch.int64))
        self.register_buffer("weights", torch.zeros(group_count, TAP_COUNT + 1, GROUP_SIZE))

    def forward(self, x: Tensor, lengths: Tensor | None, segment_count: int) -> ResponseSummaries:
        """Pool the responses to `x`, shape `(batch, time, channels)` and padded with each sample's last step."""
        return summarize_responses(self._mix_channels(x), lengths, self._get_tables(), segment_count)

    def fit(self, samples: Sequence[Tensor], step_count: int, is_varying: Tensor, is_sharp: bool = False) -> None:
        """Draw the filters from torch's global generator, and fit their thresholds.

        Args:
            samples: Tensors of shape `(time, channels)`, from `select_threshold_samples`.
            step_count: The typical sample length, which bounds the dilations.
            is_varying: The mask of the channels that the filters may read, shape `(channels,)`.
            is_sharp: Whether half as many filters smooth their signal, and none responds to its mean level.
        """
        group_count = len(self.mixing)
        # The dilations are log-uniform, from adjacent steps to the whole sample.
        max_dilation = max(1, (step_count - 1) // (TAP_COUNT - 1))
        self.dilations.copy_((max_dilation + 1) ** ((torch.arange(group_count) + 0.5) / group_count))
        self._draw_mixing(is_varying)
        self._set_prefilters(_SMOOTHED_FRACTION / 2 if is_sharp else _SMOOTHED_FRACTION)
        # Zero-sum taps respond to shape only. `level_taps` also respond to the mean level.
        taps = torch.randn(group_count, TAP_COUNT, GROUP_SIZE)
        taps -= taps.mean(dim=1, keepdim=True)
        level_taps = torch.randn(group_count, 1, GROUP_SIZE).sign() + 0.6 * taps
        uses_level = torch.rand(group_count, 1, GROUP_SIZE) < (0 if is_sharp else _LEVEL_FRACTION)
        self.weights[:, :-1] = torch.where(uses_level, level_taps, taps)
        self.weights[:, -1] = 0
        self._fit_thresholds(samples)

    def _get_tables(self) -> FilterTables:
        return FilterTables(self.lags, self.terms, self.dilations, self.weights)

    def _mix_channels(self, x: Tensor) -> Tensor:
        # `len` fails on a symbolic size. Without `expand`, torch would write the product in transposed layout.
        return torch.bmm(self.mixing.expand(x.shape[0], -1, -1), x.mT)

    def _draw_mixing(self, is_varying: Tensor) -> None:
        """Give each group a signed sum of a few channels, usually one or two."""
        counts = (min(_MAX_MIXED_CHANNELS, int(is_varying.sum())) + 1) ** torch.rand(len(self.mixing), 1)
        ranks = (torch.rand(self.mixing.shape) - 1.0 * is_varying).argsort(dim=1).argsort(dim=1)
        self.mixing.copy_((ranks + 1 <= counts) * torch.randn(self.mixing.shape).sign())

    def _set_prefilters(self, smoothed_fraction: float) -> None:
        """Give each group the identity, a mean over one dilation, or a difference over one step or one dilation."""
        # Unlike random draws, a low-discrepancy sequence gives every range of dilations each type of prefilter.
        indices = torch.arange(len(self.lags))[:, None]
        is_differenced = indices * math.sqrt(2) % 1 >= 1 - _DIFFERENCED_FRACTION
        width = torch.where(indices * math.sqrt(7) % 1 < smoothed_fraction, self.dilations[:, None], 1)
        mean_lags = (2 * torch.arange(LAG_COUNT) + 1) * width // (2 * LAG_COUNT) - width // 2
        self.lags.copy_(torch.where(is_differenced, width // 2 - width * torch.tensor([0, 1, 0, 0]), mean_lags))
        self.terms.copy_(torch.where(is_differenced, torch.tensor([1.0, -1, 0, 0]), 1 / LAG_COUNT))

    def _fit_thresholds(self, samples: Sequence[Tensor]) -> None:
        """Scale and shift each filter, so that it rises from 0 to 1 at a random quantile of its responses."""
        count, tables = math.ceil(_THRESHOLD_RESPONSE_COUNT / len(samples)), self._get_tables()
        parts = [
            compute_responses(self._mix_channels(x[None]), None, tables, torch.randint(len(x), (count,)))
            for x in samples
        ]
        responses = torch.from_numpy(np.sort(torch.cat(parts, dim=3)[0].numpy()))  # Much faster than `torch.sort`.
        starts = torch.rand(*responses.shape[:2], 1) * (1 - _RAMP_QUANTILE_RANGE)
        low, high = (
            responses.gather(2, (quantile * (responses.shape[2] - 1)).long())[..., 0]
            for quantile in (starts, starts + _RAMP_QUANTILE_RANGE)
        )
        # The quantiles coincide if the signal is constant for part of the time.
        width = (high - low).maximum(_MIN_RAMP_WIDTH * responses.std(dim=2)).clamp(min=1e-4)
        self.weights[:, -1] = -low
        self.weights /= width[:, None]

    def extra_repr(self) -> str:
        return f"channels={self.mixing.shape[1]}, filters={len(self.mixing) * GROUP_SIZE}"
