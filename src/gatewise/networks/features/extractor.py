"""Maps a sample of any length to a fixed number of steps for the recurrent layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gatewise._utils.torch_internals import find_active_mode
from gatewise.kernels.ops.filters.reference import make_segment_weights
from gatewise.networks.batching import make_valid_mask
from gatewise.networks.config import FrontConfig
from gatewise.networks.features.bank import FilterBank, compute_gains
from gatewise.networks.features.readout import RidgeReadout
from gatewise.networks.missing_values import find_error_codes, find_zero_sentinels, interpolate_missing
from gatewise.networks.scaling import Standardize

# In standard deviations. An outlier must not dominate every response of its sample.
_MAX_INPUT_VALUE = 50.0
INDICATOR_LEVEL = 3.0
"""The value of an indicator channel at a missing value, on the scale of the standardized channels."""


class FeatureExtractor(nn.Module):
    """Projects each segment's filter responses and local means, and the sample's class scores, to one step.

    Attributes:
        missing_sentinels: The error code (row 0) and the zero (row 1) that mark a missing reading in each channel,
            or NaN, shape `(2, channel_count)`.
    """

    missing_sentinels: Tensor
    mean: Tensor
    gain: Tensor

    def __init__(
        self, channel_count: int, class_count: int, config: FrontConfig, indicator_channels: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.config, self.indicator_channels = config, list(indicator_channels)
        self.register_buffer("missing_sentinels", torch.full((2, channel_count), torch.nan))
        channel_count += len(indicator_channels)
        self.bank = FilterBank(channel_count, config.filters)
        self.register_buffer("mean", torch.zeros(2 * config.filters))
        self.register_buffer("gain", torch.ones(2 * config.filters))
        self.response_projection = nn.Linear(2 * config.filters, config.width)
        self.value_projection = nn.Linear(config.points * (channel_count + 1), config.width, bias=False)
        with torch.no_grad():  # On complete data, the weights of the missing fraction would stay random.
            self.value_projection.weight[:, channel_count :: channel_count + 1] = 0
        self.length_scaling, self.length_projection = Standardize(1), nn.Linear(1, config.width, bias=False)
        self.score_projection = nn.Parameter(torch.randn(class_count, config.width))
        self.readout = RidgeReadout(channel_count, class_count, config) if config.readout_filters else None

    @property
    def lost(self) -> Tensor:
        """The documented name of `missing_sentinels`."""
        return self.missing_sentinels

    def fit_sentinels(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Detect the sentinels in `frames`, shape `(step_count, channel_count)`, and return it with NaN instead."""
        if self.config.find_dropouts:
            for row, detect in zip(self.missing_sentinels, (find_error_codes, find_zero_sentinels), strict=True):
                rounded = frames.astype(np.float32, copy=False)
                if (is_missing := rounded == (sentinels := detect(rounded))).any():
                    row.copy_(torch.from_numpy(sentinels))
                    frames = np.where(is_missing, np.nan, frames)
        return frames

    def fit_filters(self, samples: Sequence[Tensor], step_count: int, is_varying: Tensor) -> None:
        """Fit the filter banks and the response scaling. Arguments as for `FilterBank.fit`, but preprocessed."""
        signals = [sample[:, :-1] for sample in samples]
        is_varying = torch.cat([is_varying, is_varying.new_ones(len(self.indicator_channels))])
        self.bank.fit(signals, step_count, is_varying)
        if self.readout is not None:
            self.readout.bank.fit(signals, step_count, is_varying, self.config.sharp_readout)
        responses = torch.cat([self._compute_responses(sample[None], None)[0] for sample in samples])
        self.mean.copy_(responses.mean(dim=0))
        self.gain.copy_(compute_gains(responses))

    def find_missing(self, x: Tensor, scaling: Standardize) -> Tensor:
        """Return the mask of the raw values in `x` that equal a sentinel, or that `scaling` treats as missing."""
        sentinels = self.missing_sentinels
        rounded = x.to(sentinels.dtype)
        return scaling.find_missing(x) | (rounded == sentinels[0]) | (rounded == sentinels[1])

    def preprocess_input(self, x: Tensor, lengths: Tensor | None, scaling: Standardize) -> Tensor:
        """Scale raw samples and interpolate their missing values.

        Args:
            x: Shape `(batch, time, channel_count)`.
            lengths: Shape `(batch,)`, or None if there is no padding.
            scaling: The network's input scaling.

        Returns:
            Shape `(batch, time, channel_count + len(indicator_channels) + 1)`: the values, the missing-value
            indicators, and the fraction of each step's values that is missing. Padding repeats the last step.
        """
        is_missing, x = self.find_missing(x, scaling), scaling(x).clamp(-_MAX_INPUT_VALUE, _MAX_INPUT_VALUE)
        missing_fraction = is_missing.to(x.dtype).mean(dim=2, keepdim=True)
        can_branch = x.is_cpu and not torch.compiler.is_compiling() and not find_active_mode()
        if not can_branch or missing_fraction.any():
            is_observed = ~is_missing if lengths is None else ~is_missing & make_valid_mask(x, lengths)[..., None]
            x = interpolate_missing(x, is_observed)
        indicators = [INDICATOR_LEVEL * is_missing[..., index, None].to(x.dtype) for index in self.indicator_channels]
        return _pad_with_last_step(torch.cat([x, *indicators, missing_fraction], dim=2), lengths)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Compute the steps, shape `(batch, segments, width)`, from the preprocessed batch `x`."""
        steps = self.project_segments(x, lengths)
        return steps if self.readout is None else steps + self.project_scores(self.readout(x[..., :-1], lengths))

    def project_segments(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Compute the term of each step that depends on its segment of `x` and on the sample length."""
        config, responses = self.config, self._compute_responses(x, lengths).sub(self.mean).mul_(self.gain)
        if self.training and config.dropout:
            responses = responses * nn.functional.dropout(torch.ones_like(responses[:, :1]), config.dropout)
        mean_weights = make_segment_weights(x.mT, lengths, config.segments * config.points)
        values = torch.bmm(mean_weights.expand(x.shape[0], -1, -1), x).view(x.shape[0], config.segments, -1)
        # Segmentation discards the length. If it was constant in training, `length_scaling` gives 0 for any length.
        step_counts = x.new_full((1,), x.shape[1]) if lengths is None else lengths.to(x)
        length_term = self.length_projection(self.length_scaling(step_counts.log()[:, None, None]))
        steps: Tensor = self.response_projection(responses) + self.value_projection(values) + length_term
        return steps

    def project_scores(self, scores: Tensor) -> Tensor:
        """Map `scores`, shape `(batch, class_count)`, to a term of shape `(batch, 1, width)`. Equal scores give 0."""
        return ((scores - scores.mean(dim=1, keepdim=True)) @ self.score_projection)[:, None]

    def _compute_responses(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        means: Tensor = self.bank(x[..., :-1], lengths, self.config.segments).means
        return means.flatten(2)


def _pad_with_last_step(x: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is None:
        return x
    batch_size, step_count, _ = x.shape
    steps = torch.arange(step_count, device=x.device).minimum(lengths.to(x.device)[:, None] - 1)
    return x.flatten(0, 1)[steps + step_count * torch.arange(batch_size, device=x.device)[:, None]]
