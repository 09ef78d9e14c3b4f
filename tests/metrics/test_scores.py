from dataclasses import astuple

import numpy as np
import pytest
from sklearn import metrics

from gatewise.metrics import Predictions
from gatewise.metrics.classification import score_classes
from gatewise.metrics.regression import score_targets


@pytest.mark.parametrize("class_count", [2, 5])
def test_score_classes_matches_scikit_learn(class_count):
    generator = np.random.default_rng(0)
    actual, probabilities = (
        generator.integers(class_count, size=200),
        generator.dirichlet(np.ones(class_count), size=200),
    )
    scores, predicted = score_classes(actual, probabilities, list(range(class_count))), probabilities.argmax(axis=1)
    report = metrics.classification_report(actual, predicted, output_dict=True)
    auc = metrics.roc_auc_score(actual, probabilities if class_count > 2 else probabilities[:, 1], multi_class="ovr")
    expected = [report["accuracy"], *(report["macro avg"][name] for name in ("precision", "recall", "f1-score")), auc]
    assert [scores.accuracy, scores.precision, scores.recall, scores.f1, scores.auc] == pytest.approx(expected)
    assert scores.confusion_matrix == metrics.confusion_matrix(actual, predicted).tolist()


def test_score_classes_handles_absent_and_unknown_classes():
    # The model knows a, b and c. The data has a, a, b and the unknown d; the model predicts a, c, b and b.
    probabilities = np.array([[0.8, 0.1, 0.1], [0.1, 0.2, 0.7], [0.2, 0.7, 0.1], [0.1, 0.8, 0.1]])
    scores = score_classes(np.array([0, 0, 1, 3]), probabilities, list("abcd"))
    assert [astuple(row) for row in scores.per_class] == [
        ("a", 2, 1, 0.5, pytest.approx(2 / 3), 0.625),
        ("b", 1, 0.5, 1, pytest.approx(2 / 3), pytest.approx(2 / 3)),
        ("c", 0, 0, None, 0, None),
        ("d", 1, None, 0, 0, None),
    ]
    assert (scores.accuracy, scores.baseline_accuracy, scores.unknown_class_samples) == (0.5, 0.5, 1)
    assert [scores.precision, scores.recall, scores.f1] == pytest.approx([0.5, 0.5, 4 / 9])
    assert scores.confusion_matrix == [[1, 0, 1], [0, 1, 0], [0, 0, 0], [0, 1, 0]]


def test_score_classes_omits_auc_for_one_class():
    scores = score_classes(np.array([1]), np.array([[0.3, 0.7]]), ["a", "b"])
    assert (scores.accuracy, scores.f1, scores.auc) == (1, 1, None)


def test_score_targets_uses_training_mean_as_baseline():
    actual, predicted = np.array([[0.0, 5], [2, 5]]), np.array([[1.0, 5], [9, 5]])
    scores = score_targets(actual, predicted, np.array([4.0, 7]), ["u", "v"])
    assert [astuple(row) for row in scores.per_target] == [
        ("u", 5, 4, -24, pytest.approx(10**0.5), 3),
        ("v", 0, 0, None, 2, 2),
    ]
    assert (scores.rmse, scores.r2) == (2.5, -24)


def test_predictions_header_prefixes_colliding_origin_column():
    table = Predictions({"prediction": np.array(["id"])}, np.array(["b"]), ["a", "b"], np.array([[0.25, 0.75]]))
    assert table.header == ["sample_prediction", "prediction", "probability_a", "probability_b"]
    assert list(table.iterate_rows()) == [("id", "b", "0.250000", "0.750000")]
