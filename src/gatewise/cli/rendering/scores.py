"""A training summary and a model's test scores, as text and as JSON."""

import heapq
from typing import TYPE_CHECKING, Any

from gatewise._utils.formatting import format_count
from gatewise.cli.rendering.console import print_table

if TYPE_CHECKING:
    from gatewise.estimators.summary import TrainingSummary
    from gatewise.metrics import ClassificationScores, Scores

_MAX_MATRIX_CLASSES = 30
_MAX_LISTED_CONFUSIONS = 15
_MAX_HEADER_LABEL_LENGTH = 5


def serialize_summary(summary: "TrainingSummary") -> dict[str, Any]:
    """Return the JSON fields of a fit, followed by those of any test scores."""
    return {
        "estimator": summary.estimator,
        "samples": summary.samples,
        "channels": summary.channels,
        "classes": summary.classes,
        "activation": summary.activation,
        "backend": summary.backend,
        "backend_detail": summary.backend_detail,
        "epochs": summary.epochs,
        "loss": summary.loss,
        "fit_seconds": summary.fit_seconds,
        "split": summary.split,
    } | (serialize_scores(summary.scores) if summary.scores else {})


def serialize_scores(scores: "Scores") -> dict[str, Any]:
    """Return the JSON fields of a classifier's or a regressor's test scores."""
    from gatewise.metrics import RegressionScores

    if isinstance(scores, RegressionScores):
        per_target = [{"target": item.target, **_serialize_errors(item)} for item in scores.per_target]
        return {"test_samples": scores.test_samples, **_serialize_errors(scores), "per_target": per_target}
    return {
        "test_samples": scores.test_samples,
        "accuracy": scores.accuracy,
        **_serialize_class_metrics(scores),
        "baseline_accuracy": scores.baseline_accuracy,
        "unknown_class_samples": scores.unknown_class_samples,
        "labels": scores.labels,
        "per_class": [
            {"label": item.label, "samples": item.samples, **_serialize_class_metrics(item)}
            for item in scores.per_class
        ],
        "confusion_matrix": scores.confusion_matrix,
    }


def _serialize_errors(scores: Any) -> dict[str, float | None]:
    baseline = {"baseline_rmse": scores.baseline_rmse, "baseline_mae": scores.baseline_mae}
    return {"rmse": scores.rmse, "mae": scores.mae, "r2": scores.r2, **baseline}


def _serialize_class_metrics(scores: Any) -> dict[str, float | None]:
    return {"precision": scores.precision, "recall": scores.recall, "f1": scores.f1, "auc": scores.auc}


def format_summary(summary: "TrainingSummary") -> dict[str, str | None]:
    """Return the text fields of a fit and of any test scores, for `print_fields`."""
    sizes = [format_count(summary.samples, "sample"), format_count(summary.channels, "channel")]
    return {
        "Training data": ", ".join([*sizes, format_count(summary.classes, "class")] if summary.classes else sizes),
        "Split": summary.split,
        "Model": summary.estimator,
        "Activation": summary.activation,
        "Back end": summary.backend and f"{summary.backend}: {summary.backend_detail}",
        "Fit": f"{format_count(summary.epochs, 'epoch')} in {summary.fit_seconds:.1f} s, final loss {summary.loss:.3f}",
        **(format_scores(summary.scores) if summary.scores else {"Test": "not measured; pass --test"}),
    }


def format_scores(scores: "Scores") -> dict[str, str]:
    """Return the text fields of the main test metric and its baseline, for `print_fields`."""
    from gatewise.metrics import RegressionScores

    samples = format_count(scores.test_samples, "sample")
    if isinstance(scores, RegressionScores):
        mean = f", the mean over {len(scores.per_target)} targets" if len(scores.per_target) > 1 else ""
        return {
            "Test RMSE": f"{scores.rmse:.5g} on {samples}{mean}",
            "Baseline": f"{scores.baseline_rmse:.5g}, by predicting the training mean",
        }
    accuracy = f"{scores.accuracy:.1%} of {samples}"
    if scores.unknown_class_samples:
        accuracy += f" ({scores.unknown_class_samples} have a class absent from the training data, and count as errors)"
    return {"Test accuracy": accuracy, "Baseline": f"{scores.baseline_accuracy:.1%}, by predicting the majority class"}


def print_score_tables(scores: "Scores") -> None:
    """Print the errors of each target, or the metrics of each class and the confusion matrix."""
    from gatewise.metrics import RegressionScores

    if isinstance(scores, RegressionScores):
        rows = [[item.target, *_format_cells(_serialize_errors(item), ".5g")] for item in scores.per_target]
        print_table(["Target", "RMSE", "MAE", "R2", "Baseline RMSE", "Baseline MAE"], rows)
        return
    items = [*((item.label, item.samples, item) for item in scores.per_class), ("(mean)", "", scores)]
    print_table(
        ["Class", "Samples", "Precision", "Recall", "F1", "AUC"],
        ([label, count, *_format_cells(_serialize_class_metrics(item), ".3f")] for label, count, item in items),
    )
    _print_confusions(scores)


def _print_confusions(scores: "ClassificationScores") -> None:
    matrix, labels = scores.confusion_matrix, list(map(str, scores.labels))
    if len(labels) > _MAX_MATRIX_CLASSES:
        errors = ((count, i, j) for i, row in enumerate(matrix) for j, count in enumerate(row) if count and i != j)
        rows = [[labels[i], labels[j], count] for count, i, j in heapq.nlargest(_MAX_LISTED_CONFUSIONS, errors)]
        print_table(["True", "Predicted", "Samples"], rows, "Most frequent confusions (--json has the full matrix)")
        return
    columns = labels
    if max(map(len, labels)) > _MAX_HEADER_LABEL_LENGTH:  # Numbered columns keep the matrix narrow.
        columns = [f"({number})" for number in range(1, len(labels) + 1)]
        labels = [f"{column} {label}" for column, label in zip(columns, labels, strict=True)]
    rows = [[label, *row] for label, row in zip(labels, matrix, strict=True)]
    print_table(["True \\ predicted", *columns[: len(matrix[0])]], rows, "Confusion matrix")


def _format_cells(metrics: dict[str, float | None], format_spec: str) -> list[str]:
    return ["-" if value is None else format(value, format_spec) for value in metrics.values()]
