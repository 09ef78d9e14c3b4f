"""Tests whether the positions of missing values predict the class, which interpolation would discard."""

from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gatewise.data import Sequences
from gatewise.networks.base import Network
from gatewise.networks.batching import BatchLoader, iterate_batches, to_tensor
from gatewise.networks.config import FrontConfig
from gatewise.networks.features.bank import select_threshold_samples
from gatewise.networks.features.extractor import INDICATOR_LEVEL
from gatewise.networks.features.readout import RidgeReadout

_MAX_INDICATOR_COUNT = 16
_SEGMENT_COUNT = 16
# For the analysis of variance. With many samples, a slight difference would pass the p-value alone.
_MAX_P_VALUE, _MAX_UNEXPLAINED_FRACTION = 1e-4, 0.9
_MAX_SAMPLE_COUNT, _FILTER_COUNT = 384, 512
_MIN_ERROR_REDUCTION = 0.05


@torch.no_grad()
def select_indicator_channels(network: Network, samples: Sequences, class_indices: Tensor) -> tuple[int, ...]:
    """Choose the channels whose missing-value masks the feature extractor should filter with the signal.

    Masks that are unrelated to the class would only take filters from the signal, so they are not selected.

    Args:
        network: A network with a feature extractor and no indicators, whose scaling is fitted.
        samples: The training samples, with NaN for every missing reading.
        class_indices: Each sample's class, shape `(sample_count,)`.

    Returns:
        The channel indices, in ascending order.
    """
    is_missing = network.scaling.find_missing(to_tensor(samples.frames)).numpy()
    if not is_missing.any():
        return ()
    counts = is_missing.sum(axis=0)
    order = np.argsort(-counts, kind="stable")
    # Channels that are always missing together, such as a hand's keypoints, share one indicator.
    distinct: dict[bytes, int] = {}
    for channel in order[(counts[order] > 0) & (counts[order] < len(is_missing))]:
        distinct.setdefault(np.packbits(is_missing[:, channel]).tobytes(), int(channel))
    channels = np.fromiter(distinct.values(), np.int64)
    if not len(channels):
        return ()
    is_dependent = find_class_dependence(is_missing[:, channels], samples.lengths, class_indices.numpy())
    channels = (channels[is_dependent] if is_dependent.any() else channels)[:_MAX_INDICATOR_COUNT]
    if is_dependent.any() or _is_error_reduced(network, samples, class_indices, is_missing[:, channels]):
        return tuple(sorted(channels.tolist()))
    return ()


def find_class_dependence(
    is_missing: NDArray[np.bool_], lengths: NDArray[np.int64], class_indices: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Test whether classes differ in the fraction that is missing, in whole samples or in any of their segments.

    Args:
        is_missing: Shape `(total_step_count, channel_count)`, the concatenated samples.
        lengths: Each sample's number of steps.
        class_indices: Each sample's class.

    Returns:
        The result of a one-way analysis of variance for each channel, shape `(channel_count,)`.
    """
    is_dependent = np.zeros(is_missing.shape[1], dtype=bool)
    for segment_count in (1, min(_SEGMENT_COUNT, int(lengths.min()))):
        edges = lengths[:, None] * np.arange(segment_count + 1) // segment_count
        starts = (np.cumsum(lengths) - lengths)[:, None] + edges[:, :-1]
        counts = np.add.reduceat(is_missing, starts.ravel(), dtype=np.float32).reshape(*starts.shape, -1)
        fractions = counts / np.diff(edges)[..., None]
        is_dependent |= _test_group_means(fractions, class_indices, _MAX_P_VALUE / segment_count).any(axis=0)
    return is_dependent


def _test_group_means(values: NDArray[np.floating], labels: NDArray[np.int64], max_p_value: float) -> NDArray[np.bool_]:
    from scipy.special import betainc  # Prediction does not import SciPy.

    groups = [values[labels == label] for label in np.unique(labels)]
    within, total = sum(len(group) * group.var(axis=0) for group in groups), len(values) * values.var(axis=0)
    unexplained = np.divide(within, total, out=np.ones_like(total), where=total > 1e-12).clip(max=1)
    p_values = betainc(max(len(values) - len(groups), 1) / 2, max(len(groups) - 1, 1) / 2, unexplained)
    return np.asarray((p_values < max_p_value) & (unexplained < _MAX_UNEXPLAINED_FRACTION))


def _is_error_reduced(network: Network, samples: Sequences, class_indices: Tensor, masks: NDArray[np.bool_]) -> bool:
    """Compare the leave-one-out errors of two small readouts, on the signal with and without `masks`."""
    # The random numbers of the fit must not depend on whether this test ran.
    with torch.random.fork_rng(devices=[]):
        indices = torch.randperm(len(samples))[:_MAX_SAMPLE_COUNT].sort().values.numpy()
        is_selected = np.repeat(np.isin(np.arange(len(samples)), indices), samples.lengths)
        lengths = samples.lengths[indices]
        subset = network.prepare_training_inputs(Sequences(samples.frames[is_selected], lengths))
        signal = cast(Sequences, subset).frames[:, :-1]
        with_masks = np.hstack([signal, np.float32(INDICATOR_LEVEL) * masks[is_selected]])
        targets = nn.functional.one_hot(class_indices[indices], network.spec.output_size).float()
        signal_error, masked_error = (
            _estimate_error(Sequences(np.ascontiguousarray(frames), lengths), targets, network.spec.input_shape[0])
            for frames in (signal, with_masks)
        )
    return masked_error < (1 - _MIN_ERROR_REDUCTION) * signal_error


def _estimate_error(samples: Sequences, targets: Tensor, step_count: int) -> float:
    config = FrontConfig(readout_filters=_FILTER_COUNT)
    readout = RidgeReadout(samples.channel_count, targets.shape[1], config).float()
    threshold_samples = select_threshold_samples(samples, torch.randperm(len(samples)).numpy(), step_count)
    readout.bank.fit(threshold_samples, step_count, torch.from_numpy(np.ptp(samples.frames, axis=0) > 0))
    loader = BatchLoader(samples, torch.device("cpu"))
    return readout.estimate_error(
        (*loader.load_batch(indices), targets[indices], torch.ones(len(indices), dtype=torch.float32))
        for indices in iterate_batches(np.arange(len(samples)), samples.lengths)
    )
