import numpy as np
import pytest

from gatewise.data import Dataset
from gatewise.data.evaluation import check_test_set, describe_overlap

X = np.zeros((2, 5, 3))


@pytest.mark.parametrize(
    ("train_y", "test", "message"),
    [
        (["a", "b"], Dataset(X), "no labels to score against"),
        (["a", "b"], Dataset(X, np.array([0, 1])), r"\(0, 1\) share none with the training data's \('a', 'b'\)"),
        (["a", "b"], Dataset(X[..., :2], np.array(["a", "b"])), "2 channels"),
        (["a", "b"], Dataset(X, np.array([0.5, 1])), "the model predicts classes"),
        ([0.5, 1.5], Dataset(X, np.array(["a", "b"])), "no numbers to score against"),
        ([0.5, 1.5], Dataset(X, np.ones((2, 2))), "2 targets, but the training data has 1"),
        ([0.5, 1.5], Dataset(X, np.array([1, np.nan])), "missing or infinite"),
    ],
)
def test_check_test_set_rejects_unscorable_data(train_y, test, message):
    with pytest.raises(ValueError, match=message):
        check_test_set(Dataset(X, np.array(train_y)), test)


def test_describe_overlap_names_common_groups():
    train = Dataset(X, groups=np.array([1, 2]))
    assert describe_overlap(train, Dataset(X, groups=np.array([3, 4]))) == []
    assert "(2)" in describe_overlap(train, Dataset(X, groups=np.array(["2", "x"])))[0]


def test_describe_overlap_counts_repeated_and_overlapping_samples():
    generator = np.random.default_rng(0)
    signal, unrelated = generator.normal(size=(400, 2)), generator.normal(size=(6, 20, 2))
    train = Dataset(signal[:200].reshape(10, 20, 2), channels=("x", "y"))
    assert describe_overlap(train, Dataset(unrelated, channels=("x", "y"))) == []
    # A duplicate, an overlap, an overlap with the last window, and a window that only overlaps another test window.
    leaked = np.stack([signal[start : start + 20] for start in (40, 95, 190, 200)])
    test = Dataset(np.concatenate([unrelated, leaked])[..., ::-1].astype(np.float32), channels=("y", "x"))
    [note] = describe_overlap(train, test)
    assert "Of the 10 test samples, 3 repeat or overlap" in note
