import numpy as np
import pytest

from gatewise.data.labels import as_labels, match_labels


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([3, 1], [3, 1]),
        ([[3.0], [1.0]], [3, 1]),
        (["NA", "[masked]"], ["NA", "[masked]"]),
        (np.array(["a", "b"], dtype=object), ["a", "b"]),
        (["é".encode(), b"b"], ["é", "b"]),
    ],
)
def test_as_labels_keeps_values(labels, expected):
    assert as_labels(labels, 2).tolist() == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 2, 3], r"each of the 2 samples of X, got shape \(3,\)"),
        (np.eye(2), r"got shape \(2, 2\)"),
        ([1, 0.5], r"y\[1\] is 0.5"),
        ([np.nan, 1], r"y\[0\] is nan"),
        (["a", np.nan], r"y\[1\] is nan"),
        (np.array(["a", None]), r"y\[1\] is None"),
        ([1j, 2j], "complex"),
    ],
)
def test_as_labels_error_names_invalid_label(labels, message):
    with pytest.raises(ValueError, match=message):
        as_labels(labels, 2)


@pytest.mark.parametrize(
    ("labels", "classes", "indices", "unknown"),
    [
        (["10", "2"], [2, 10], [1, 0], []),
        ([10, 2], ["10", "2"], [0, 1], []),
        ([2.0, 1.0], ["1", "2"], [1, 0], []),
        (["1.0", "-2"], [-2, 1], [1, 0], []),
        ([7, 8], ["007", "x"], [0, 2], [8]),
        (["TRUE", "False"], [False, True], [1, 0], []),
        (["Walk", "NA", "nan"], ["NA", "walk"], [1, 0, 2], ["nan"]),
        # Either file can show that two spellings are two classes.
        ([1, 2], ["01", "001", "2"], [3, 2], [1]),
        (["a", "A"], ["A", "B"], [2, 0], ["a"]),
        (["1.10", "1.1"], ["1.1", "1.10"], [1, 0], []),
        # Two ids that are one number in float64.
        ([2**53 + 1], [str(2**53)], [1], [2**53 + 1]),
    ],
)
def test_match_labels_ignores_case_and_number_format(labels, classes, indices, unknown):
    actual_indices, names = match_labels(labels, classes)
    assert (actual_indices.tolist(), names) == (indices, classes + unknown)
