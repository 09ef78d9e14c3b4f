"""Scoring a fitted model on a labelled data set."""

from typing import Any

from sklearn.base import is_classifier

from gatewise.data import Dataset
from gatewise.data.evaluation import encode_test_labels, get_target_names, get_test_targets
from gatewise.metrics.classification import ClassificationScores, score_classes
from gatewise.metrics.regression import RegressionScores, score_targets

Scores = ClassificationScores | RegressionScores


def evaluate(model: Any, data: Dataset) -> Scores:
    """Score a fitted classifier or regressor.

    Args:
        model: The fitted estimator.
        data: The test set, with labels or targets.

    Returns:
        The scores for the model's task.

    Examples:
        >>> import numpy as np, gatewise as gw
        >>> data = Dataset(np.array([[0, 1, 2], [2, 1, 0]]), np.array(["up", "down"]))
        >>> evaluate(gw.SequenceClassifier(random_state=0).fit(data), data).confusion_matrix
        [[1, 0], [0, 1]]
    """
    if is_classifier(model):
        actual, labels = encode_test_labels(data, model.classes_)
        return score_classes(actual, model.predict_proba(data), labels)
    values = get_test_targets(data, model.n_outputs_)
    names = get_target_names(model.schema_, model.n_outputs_)
    return score_targets(values, model.predict(data).reshape(values.shape), model.target_mean_, names)
