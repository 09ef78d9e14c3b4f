import pytest

from gatewise.networks import FrontConfig, RecurrentConfig


@pytest.mark.parametrize("size", ["hidden_size", "num_layers", "dense_size", "stride"])
@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (1.5, TypeError)])
def test_recurrent_config_rejects_invalid_size(size, value, error):
    with pytest.raises(error, match=f"expected {size} to be"):
        RecurrentConfig(**{size: value})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden_size": (4, 4), "dropout": (0.1,)}, "dropout to be one value, or one for each of the 2"),
        ({"hidden_size": (4, 4), "num_layers": 3}, "num_layers is 3"),
        ({"num_layers": 10**12}, "at most 100"),
        ({"dense_size": ()}, "from 1 to 100 layers"),
        ({"dense_dropout": 2}, "probability"),
        ({"pooling": "max"}, "pooling must be"),
    ],
)
def test_recurrent_config_rejects_invalid_setting(settings, message):
    with pytest.raises(ValueError, match=message):
        RecurrentConfig(**settings)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: FrontConfig(filters=100), "multiples of 16"),
        (lambda: FrontConfig(readout_filters=-16), "readout_filters"),
        (lambda: FrontConfig(segments=10**9), "at most"),
        (lambda: FrontConfig(mixup=2), "mixup"),
        (lambda: RecurrentConfig(front=True), "FrontConfig"),
        (lambda: RecurrentConfig(front=FrontConfig(), stride=2), "no stride"),
    ],
)
def test_config_rejects_invalid_feature_extractor_setting(make, message):
    with pytest.raises(ValueError, match=message):
        make()
