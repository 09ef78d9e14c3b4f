import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gatewise.data import as_sequences

VALUES = np.arange(24).reshape(4, 3, 2)


@pytest.mark.parametrize(
    "X",
    [VALUES, VALUES.astype(">f8"), VALUES.astype(object), np.asfortranarray(VALUES), list(VALUES), VALUES.tolist()],
    ids=["integers", "big-endian", "objects", "fortran", "list of arrays", "nested lists"],
)
def test_as_sequences_accepts_array_and_list_types(X):
    assert_array_equal(as_sequences(X).to_padded(np.arange(4)), VALUES.astype(np.float32), strict=True)


@pytest.mark.parametrize("container", [np.asarray, list])
def test_as_sequences_reads_2d_input_as_one_channel(container):
    assert_array_equal(as_sequences(container(VALUES[..., 0])).to_padded(np.arange(4)), VALUES[..., :1])


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.data())
def test_to_padded_appends_nan(lengths, data):
    samples = [np.random.default_rng(index).random((length, 2), np.float32) for index, length in enumerate(lengths)]
    indices = data.draw(st.lists(st.integers(0, len(samples) - 1), min_size=1))
    batch = as_sequences(samples).to_padded(np.array(indices))
    assert batch.shape == (len(indices), max(lengths[index] for index in indices), 2)
    for row, index in zip(batch, indices, strict=True):
        assert_array_equal(row[: lengths[index]], samples[index])
        assert np.isnan(row[lengths[index] :]).all()


def test_as_sequences_accepts_object_array_of_unequal_lengths():
    samples = np.array([np.ones((2, 3)), np.ones((5, 3))], dtype=object)
    assert as_sequences(samples).lengths.tolist() == [2, 5]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros(5), r"\(samples, time, channels\).*got \(5,\)"),
        (np.zeros((2, 3, 4, 5)), r"got \(2, 3, 4, 5\)"),
        (np.zeros((2, 0, 4)), "empty"),
        ([], "no samples"),
        ([1.0, 2.0], r"X\[0\] must have shape"),
        ([np.zeros((3, 2)), np.zeros((0, 2))], r"X\[1\] must have shape"),
        ([np.zeros((3, 2)), np.zeros((3, 4))], r"X\[1\] has 4 channels, but X\[0\] has 2"),
        (np.array([["1", "2"]]), "real numbers"),
        (np.zeros((2, 3), complex), "real numbers"),
        ([[0, 1], [2, 3, -np.inf]], "infinite.*sample 1, step 2, channel 0"),
        (np.array([[[0, 0]], [[0, 1e300]]]), "too large for float32, at sample 1, step 0, channel 1"),
    ],
)
def test_as_sequences_error_names_invalid_value(X, message):
    with pytest.raises(ValueError, match=message):
        as_sequences(X)


def test_as_sequences_selects_float64_despite_outlier_and_gap():
    X = 1e9 + np.random.default_rng(0).normal(size=(1, 200, 1))
    X[0, 101], X[0, :50] = 2e9, np.nan
    np.testing.assert_array_equal(as_sequences(X).frames, X[0])
