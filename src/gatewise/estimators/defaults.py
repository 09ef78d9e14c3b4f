"""The configs and epoch counts that ``"auto"`` and the other names select. They depend only on the data's sizes."""

import math
from dataclasses import replace

from gatewise.networks import FrontConfig, ImageConfig, RecurrentConfig

_RECURRENT_STEP_COUNT = 32
_MAX_FEATURE_MAP_SIZE = 16
_MAX_SEGMENT_COUNT, _MAX_POINT_COUNT, _MAX_VALUES_PER_SEGMENT = 16, 4, 128
_LARGE_SAMPLE_COUNT = 1000
_UPDATE_COUNT, _MIN_EPOCHS, _MAX_EPOCHS = 2000, 5, 100
_EXTRACTOR_UPDATE_COUNT, _MIN_EXTRACTOR_EPOCH_LIMIT, _MAX_EXTRACTOR_EPOCH_LIMIT = 400, 30, 300

PLAIN_CONFIG = RecurrentConfig(64, num_layers=2, bidirectional=False, pooling="last", layer_norm=False)
"""The architecture of the SST paper: two recurrent layers, their final state and a dense layer."""

FORECAST_CONFIG = RecurrentConfig(hidden_size=32, bidirectional=False, dense_size=32, pooling="last")

IMAGE_CONFIGS = {
    "plain": ImageConfig(),
    "ccnn": ImageConfig(),
    "dense": ImageConfig((), (512, 256, 256, 128), dropout=0, dense_batch_norm=False, dense_dropout=0),
}


def make_default_recurrent_config(step_count: int, causal: bool) -> RecurrentConfig:
    """Make the default config without a feature extractor.

    Args:
        step_count: The typical sample length. The stride reduces it to between 32 and 63 recurrent steps.
        causal: Whether the network must be causal, which excludes a stride.

    Returns:
        The config.
    """
    if causal:
        # A mean over all steps so far would respond to a live signal ever more slowly.
        return RecurrentConfig(bidirectional=False, pooling="last")
    return RecurrentConfig(stride=max(1, step_count // _RECURRENT_STEP_COUNT))


def make_default_classifier_config(sample_count: int, step_count: int, channel_count: int) -> RecurrentConfig:
    """Make the default config with a feature extractor. `benchmarks/models/ablation.py` measures each part.

    Args:
        sample_count: The number of training samples.
        step_count: The typical sample length.
        channel_count: The number of channels.

    Returns:
        The config.
    """
    segment_count = min(step_count, _MAX_SEGMENT_COUNT)
    point_count = max(1, min(_MAX_POINT_COUNT, step_count // segment_count, _MAX_VALUES_PER_SEGMENT // channel_count))
    extractor = FrontConfig(segments=segment_count, points=point_count)
    if sample_count > _LARGE_SAMPLE_COUNT:
        # Further readout features no longer help, and the cost of the ridge solve is quadratic in their number.
        extractor = replace(extractor, readout_stride=4, sharp_readout=True, filters=192, dropout=0.25)
    return RecurrentConfig(front=extractor, pooling="mean_max")


def make_default_image_config(height: int, width: int) -> ImageConfig:
    """Make the CCNN's config. A large image gets more convolutions, which limits the size of the dense layer."""
    halving_count = math.ceil(math.log2(math.sqrt(height * width) / _MAX_FEATURE_MAP_SIZE))
    return ImageConfig((32, *[64] * max(1, halving_count - 1)))


def compute_default_epochs(batch_count: int, has_fitted_features: bool) -> int:
    """Choose the epochs for a fixed number of updates, so that a small data set is not undertrained."""
    limit = _MAX_EPOCHS
    if has_fitted_features:  # Augmented samples differ in every epoch, so even a tiny set benefits from more epochs.
        limit = min(max(_EXTRACTOR_UPDATE_COUNT // batch_count, _MIN_EXTRACTOR_EPOCH_LIMIT), _MAX_EXTRACTOR_EPOCH_LIMIT)
    return min(max(math.ceil(_UPDATE_COUNT / batch_count), _MIN_EPOCHS), limit)
