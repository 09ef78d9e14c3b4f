"""Classification metrics."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class ClassScores:
    """One-versus-rest metrics of one class. An undefined metric, such as an absent class's recall, is None."""

    label: Any
    samples: int
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None


@dataclass(frozen=True)
class ClassificationScores:
    """The metrics of a classifier. Precision, recall, F1 and AUC are macro averages over the classes in the data.

    Attributes:
        test_samples: The number of samples.
        accuracy: The fraction of correct predictions.
        precision: A class that was never predicted counts as 0.
        recall: The mean recall.
        f1: The mean F1 score.
        auc: The mean one-versus-rest ROC AUC. None if the data has only one class.
        baseline_accuracy: The frequency of the majority class in the data.
        unknown_class_samples: The number of samples whose class was not in the training data. They count as errors.
        labels: The model's classes, followed by the unknown classes.
        per_class: The metrics of each of `labels`.
        confusion_matrix: A row for each of `labels`, and a column for each of the model's classes.
    """

    test_samples: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    auc: float | None
    baseline_accuracy: float
    unknown_class_samples: int
    labels: list[Any]
    per_class: list[ClassScores]
    confusion_matrix: list[list[int]]


def score_classes(
    actual: NDArray[np.intp], probabilities: NDArray[np.float64], labels: list[Any]
) -> ClassificationScores:
    """Compute the metrics of predicted probabilities.

    Args:
        actual: The index into `labels` of each true class, shape `(samples,)`.
        probabilities: Shape `(samples, classes)`.
        labels: The model's classes, followed by any that only the test data has.

    Returns:
        The metrics.
    """
    # This import is slow, and prediction does not need it.
    from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

    sample_count, class_count = probabilities.shape
    predicted = probabilities.argmax(axis=1)
    matrix = np.bincount(actual * class_count + predicted, minlength=len(labels) * class_count).reshape(-1, class_count)
    precision, recall, f1, support = precision_recall_fscore_support(
        actual, predicted, labels=np.arange(len(labels)), average=None, zero_division=np.nan
    )
    is_present = support > 0
    auc = {
        index: float(roc_auc_score(actual == index, probabilities[:, index]))
        for index in range(class_count)
        if 0 < support[index] < sample_count
    }
    precisions, recalls, f1_scores = map(_replace_nan_with_none, (precision, recall, f1))
    return ClassificationScores(
        test_samples=sample_count,
        accuracy=float(np.mean(actual == predicted)),
        precision=fmean(np.nan_to_num(precision[is_present])),
        recall=fmean(recall[is_present]),
        f1=fmean(f1[is_present]),
        auc=fmean(auc.values()) if auc else None,
        baseline_accuracy=float(support.max() / sample_count),
        unknown_class_samples=int(support[class_count:].sum()),
        labels=labels,
        per_class=[
            ClassScores(label, int(support[i]), precisions[i], recalls[i], f1_scores[i], auc.get(i))
            for i, label in enumerate(labels)
        ],
        confusion_matrix=matrix.tolist(),
    )


def _replace_nan_with_none(values: NDArray[np.float64]) -> list[float | None]:
    return [None if np.isnan(value) else float(value) for value in values]
