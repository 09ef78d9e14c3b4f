import os
from pathlib import Path

import numpy as np
import pytest

from gatewise.data import Schema, read
from gatewise.data.axis_order import check_axis_order


def make_noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def make_walks(*shape):
    return make_noise(*shape).cumsum(axis=1)


SEQUENCES = {
    "univariate noise": make_noise(20, 288, 1),
    "short univariate": make_walks(50, 12, 1),
    "two channels": make_walks(20, 45, 2),
    "channels with ordered offsets": make_walks(20, 128, 3) + 100 * np.arange(3),
    "channels with different scales": make_walks(20, 128, 9) * 10.0 ** np.arange(9),
    "missing values": np.where(make_noise(20, 128, 9) > 1, np.nan, make_walks(20, 128, 9)),
    "integers": (100 * make_walks(20, 64, 6)).astype(np.int16),
    "tiny variation": 48 + 1e-7 * make_walks(20, 64, 6),
    "one long recording": make_walks(1, 300_000, 3),
    "more channels than steps": make_walks(20, 30, 200),
}


@pytest.mark.parametrize("X", SEQUENCES.values(), ids=SEQUENCES)
@pytest.mark.parametrize("container", [np.asarray, list])
def test_check_axis_order_raises_only_for_the_transpose(X, container):
    check_axis_order(container(X))
    with pytest.raises(ValueError, match=rf"\({len(X)}, {X.shape[2]}, {X.shape[1]}\).*channels_first"):
        check_axis_order(container(X.swapaxes(1, 2)))


@pytest.mark.parametrize("step_count", [2, 3, 5, 10, 30])
@pytest.mark.parametrize("sample_count", [1, 4, 60])
def test_check_axis_order_accepts_short_sequences_of_many_channels(sample_count, step_count):
    noise, walks = make_noise(sample_count, step_count, 100), make_walks(sample_count, step_count, 100)
    correlated = noise[..., :1] + 0.1 * noise
    for X in (
        noise,
        walks,
        correlated,
        noise + np.arange(100),
        noise + np.arange(sample_count)[:, None, None],
        0 * noise,
    ):
        check_axis_order(X)


def test_check_axis_order_accepts_values_that_are_smooth_along_both_axes():
    check_axis_order(make_walks(30, 10, 100).cumsum(axis=2))


def test_check_axis_order_raises_where_the_last_axis_varies():
    samples = [make_noise(length, 3) for length in (20, 35)]
    check_axis_order(samples)
    with pytest.raises(ValueError, match=r"\(3, 20\) to \(3, 35\).*channels_first"):
        check_axis_order([sample.T for sample in samples])


@pytest.mark.parametrize("X", [[], np.zeros((4, 50)), [np.zeros(3), np.zeros(5)], np.full((2, 3, 20), "a")])
def test_check_axis_order_leaves_other_inputs_to_the_caller(X):
    check_axis_order(X)


@pytest.mark.skipif("GATEWISE_DATA" not in os.environ, reason="needs GATEWISE_DATA")
def test_check_axis_order_on_public_data():
    root = Path(os.environ["GATEWISE_DATA"])
    names = ["uci_har/train.npz", "wisdm/windows.npz", "gait_ipol/windows.npz", "sign_language/keypoints.npz"]
    for path in [*root.glob("archive/classification/*.npz"), *(root / name for name in names)]:
        with np.load(path) as archive:
            X = archive["X" if "X" in archive else "X_train"]
        check_axis_order(X)
        with pytest.raises(ValueError, match="channels_first"):
            check_axis_order(X.swapaxes(1, 2))


@pytest.fixture
def save_npz(tmp_path):
    def save_array(X):
        np.savez(tmp_path / "data.npz", X=X, y=np.arange(len(X)) % 2)
        return tmp_path / "data.npz"

    return save_array


def test_read_transposes_before_other_options(save_npz):
    X = make_walks(6, 100, 3)
    expected = read(save_npz(X), channels="0:1", window=10, source_rate=50, rate=25)
    path = save_npz(X.swapaxes(1, 2))
    with pytest.raises(ValueError, match=r"data.npz.*\(6, 3, 100\).*channels_first=True"):
        read(path)
    assert read(path, channels_first=False).X.shape == (6, 3, 100)
    data = read(path, channels_first=True, channels="0:1", window=10, source_rate=50, rate=25)
    np.testing.assert_array_equal(data.X, expected.X)
    assert Schema.from_json(data.schema.to_json()).options.channels_first is True


@pytest.mark.parametrize("was_channels_first", [False, True])
@pytest.mark.parametrize("channels", [None, "0:2"])
def test_read_like_takes_either_order(save_npz, was_channels_first, channels):
    X = make_walks(6, 40, 5)
    train = read(
        save_npz(X.swapaxes(1, 2) if was_channels_first else X), channels_first=was_channels_first, channels=channels
    )
    for stored in (X.swapaxes(1, 2) if was_channels_first else X, train.X, train.X.swapaxes(1, 2)):
        np.testing.assert_array_equal(read(save_npz(stored), like=train.schema).X, train.X)


def test_read_like_breaks_a_tie_with_the_stored_order(save_npz):
    X = make_noise(6, 8, 8)
    schema = read(save_npz(X), channels_first=True).schema
    np.testing.assert_array_equal(read(save_npz(X), like=schema).X, X.swapaxes(1, 2))
    np.testing.assert_array_equal(read(save_npz(X), like=schema, channels_first=False).X, X)


def test_read_like_keeps_the_order_when_as_many_channels_as_steps_were_selected(save_npz):
    train = read(save_npz(make_walks(6, 10, 50)), channels="0:9")
    np.testing.assert_array_equal(read(train.source, like=train.schema).X, train.X)


def test_read_directory_of_channels_first_samples(tmp_path):
    for name, length in (("sit", 20), ("walk", 30)):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "trial.npy", make_noise(length, 3).T)
    with pytest.raises(ValueError, match="channels_first"):
        read(tmp_path)
    data = read(tmp_path, channels_first=True)
    for samples in (data.X, read(tmp_path, like=Schema.unnamed(3)).X):
        np.testing.assert_array_equal(samples[1], make_noise(30, 3))


def test_read_four_axes_channels_first(save_npz):
    X = make_noise(4, 20, 5, 3)
    data = read(save_npz(np.moveaxis(X, 3, 1)), images=False, channels_first=True)
    np.testing.assert_array_equal(data.X, X.reshape(4, 20, 15))
    images = read(save_npz(np.zeros((4, 6, 12, 12))), channels_first=True)
    assert images.X.shape == read(images.source, like=images.schema).X.shape == (4, 12, 12, 6)


def test_channels_first_is_an_error_for_a_table_unless_it_is_stored(tmp_path, save_npz):
    path = tmp_path / "log.csv"
    path.write_text("x,y\n" + "1.5,2.5\n" * 20)
    with pytest.raises(ValueError, match="arrays only"):
        read(path, channels_first=True)
    assert read(path, like=read(save_npz(make_noise(4, 2, 10)), channels_first=True).schema).X.shape == (2, 10, 2)
