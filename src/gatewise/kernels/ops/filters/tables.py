"""The parameters and the results of a filter bank."""

from typing import NamedTuple

from torch import Tensor

GROUP_SIZE, TAP_COUNT, LAG_COUNT = 16, 9, 4
SQRT_EPSILON = 0.01
"""Added under the square root, whose infinite slope at 0 would amplify rounding errors."""


class FilterTables(NamedTuple):
    """Groups of `GROUP_SIZE` dilated convolution filters. The filters of a group have one signal and one dilation.

    A group first prefilters its signal with a weighted sum of lagged copies, such as a difference or a moving average,
    using edge padding. Its filters then convolve the prefiltered signal, using zero padding.

    Attributes:
        lags: The offset of each lagged copy in steps, ``int64`` of shape ``(groups, LAG_COUNT)``.
        lag_weights: The weight of each lagged copy, shape ``(groups, LAG_COUNT)``.
        dilations: The number of steps between two taps, ``int64`` of shape ``(groups,)``.
        weights: The taps, followed by a row of biases, shape ``(groups, TAP_COUNT + 1, GROUP_SIZE)``.
    """

    lags: Tensor
    lag_weights: Tensor
    dilations: Tensor
    weights: Tensor


class ResponseSummaries(NamedTuple):
    """The responses of a filter bank, pooled over time.

    Attributes:
        means: Shape ``(batch, segments, 2, filters)``. For each segment, ``mean(clamp(response, 0, 1))`` and
            ``sqrt(mean(relu(response)) + SQRT_EPSILON)``.
        peaks: The maximum response over the whole sample, which may be negative, shape ``(batch, filters)``.
    """

    means: Tensor
    peaks: Tensor
