"""Table 1 and Figure 6: classifying walkers as older or younger, at 20% sparsity."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from gatewise.data import Dataset
from gatewise.data.splitting import make_folds
from gatewise.estimators import SequenceClassifier
from gatewise.exceptions import DataError
from gatewise.papers.context import ProtocolContext
from gatewise.papers.experiments import Experiment
from gatewise.papers.fair import run_fair_comparison
from gatewise.papers.results import MetricRow, PlotSpec, ProtocolResult
from gatewise.papers.sst import common
from gatewise.papers.trials import TrialRecord, TrialSplit, make_metric_row, measure_accuracy, run_trials
from gatewise.report.classification import plot_roc

PUBLISHED = {
    "test_accuracy": {"standard": 0.798, "sst": 0.843},
    "precision": {"standard": 0.789, "sst": 0.877},
    "recall": {"standard": 0.778, "sst": 0.774},
    "f1": {"standard": 0.783, "sst": 0.822},
    "auc": {"standard": 0.86, "sst": 0.92},
}
_STAND_IN_NOTE = (
    "The data is a stand-in (Truong et al. 2019), as the paper's signals are not public. Its metrics are not "
    "comparable with the paper's, and age is confounded with pathology in it."
)
_WIDTHS, _DROPOUT = (666, 438, 2), (0.5, 0.7, 0.0)


def create_classifier(context: ProtocolContext) -> SequenceClassifier:
    """Return the unfitted model of Zheng et al. 2023."""
    widths = context.get_widths(*_WIDTHS)
    dropout = tuple(map(scale_dropout, _DROPOUT, widths, _WIDTHS))
    if dropout != _DROPOUT:
        context.notes.append(
            f"Dropout is reduced with the width, from 0.5 and 0.7 to {dropout[0]:.2f} and {dropout[1]:.2f}."
        )
    network = common.make_stack_config(
        widths,
        dense_size=context.get_widths(676),
        pooling="flatten",
        batch_norm=True,
        max_pool=2,
        dropout=dropout,
        dense_dropout=0.1,
    )
    return SequenceClassifier(
        network=network,
        candidate="relu",
        epochs=context.apply_limit("epochs", 150),
        learning_rate=3.1e-4,
        patience=35,
        monitor="accuracy",
        early_stopping=True,
        validation_fraction=0.25,
        **common.KERAS_CLASSIFIER_PARAMETERS,
    )


def scale_dropout(rate: float, width: int, full_width: int) -> float:
    """Return the dropout rate that adds as much variance to the mean of `width` units as `rate` does to `full_width`.

    In a narrow layer the paper's rates dominate the signal, and the next batch norm's statistics then do not match its
    input at inference.

    >>> scale_dropout(0.5, 100, 100), scale_dropout(0.5, 25, 100)
    (0.5, 0.2)
    """
    odds = rate / (1 - rate) * width / full_width
    return rate if width == full_width else odds / (1 + odds)


def measure_binary_metrics(model: Any, data: Dataset, split: TrialSplit) -> TrialRecord:
    """Fit `model`, and return Table 1's metrics and the ROC curve's inputs for the minority class, which is older."""
    record, test = measure_accuracy(model, data, split), data.take(split.test)
    record["best_epoch"] = max(model.history_, key=lambda epoch: epoch["val_accuracy"])["epoch"]
    classes, counts = np.unique(np.asarray(data.y), return_counts=True)
    minority = classes[counts.argmin()]
    is_positive, scores = test.y == minority, model.predict_proba(test)[:, list(model.classes_).index(minority)]
    metrics = precision_recall_fscore_support(is_positive, scores > 0.5, average="binary", zero_division=0)
    record |= dict(zip(("precision", "recall", "f1"), map(float, metrics[:3]), strict=True))
    if 0 < is_positive.sum() < len(is_positive):
        auc = float(roc_auc_score(is_positive, scores))
        record |= {"auc": auc, "is_positive": is_positive.tolist(), "scores": scores.tolist()}
    return record


def run_published(context: ProtocolContext) -> ProtocolResult:
    """Test on a 60/20/20 split by subject for each run."""
    data, stand_in = _load_signals(context)
    splits = [split_by_subject(data, context.seed + run) for run in range(common.get_repeat_count(context))]
    trials = run_trials(context, create_classifier(context), common.MAIN_ARMS, data, splits, measure_binary_metrics)
    unit = "by sample, as the data has no subjects" if data.groups is None else "by subject"
    roc_plots = [
        PlotSpec(
            f"ROC curve of {arm}",
            partial(plot_roc, np.c_[first["is_positive"]], np.c_[first["scores"]], [arm]),
            "The first run.",
        )
        for arm, (first, *_) in trials.records.items()
        if "auc" in first
    ]
    rows = trials.make_rows(*PUBLISHED, "train_accuracy", "best_epoch", published=PUBLISHED)
    return ProtocolResult(
        [*rows, score_majority_class(data, splits)],
        [common.evaluate_published_gain(trials, PUBLISHED["test_accuracy"])],
        [*roc_plots, common.make_loss_plot(trials, "val_loss")],
        [*[_STAND_IN_NOTE] * stand_in, f"A 60/20/20 split for each run, {unit}.", *trials.notes],
        stand_in,
    )


def run_fair(context: ProtocolContext) -> ProtocolResult:
    """Test on five folds of whole subjects."""
    data, stand_in = _load_signals(context)
    fair = run_fair_comparison(context, create_classifier(context), common.FAIR_ARMS, data, folds=5)
    claims = common.evaluate_fair_claims(fair, PUBLISHED["test_accuracy"])
    result = fair.to_result(claims, score_majority_class(data, fair.folds.splits))
    return replace(result, notes=[*[_STAND_IN_NOTE] * stand_in, *result.notes], stand_in=stand_in)


def score_majority_class(data: Dataset, splits: Any) -> MetricRow:
    """Return the test accuracy of predicting the most frequent class of each split's training set."""
    y = np.asarray(data.y)
    scores = [DummyClassifier().fit(train, y[train]).score(test, y[test]) for train, test, *_ in splits]
    return make_metric_row("majority_class", "test_accuracy", scores)


def split_by_subject(data: Dataset, seed: int) -> TrialSplit:
    """Split 60/20/20. It uses folds because they balance the classes, as Zheng et al. do."""
    remainder, test = make_folds(data, 5, seed=seed).splits[0]
    train, validation = make_folds(data.take(remainder), 4, seed=seed).splits[0]
    return TrialSplit(remainder[train], test, remainder[validation])


def _load_signals(context: ProtocolContext) -> tuple[Dataset, bool]:
    data, _, stand_in = context.load_dataset("gait")
    if data.y is None or len(np.unique(data.y)) != 2 or np.ptp(data.lengths):
        raise DataError(f"gait needs windows of equal length in two classes; got {data!r}")
    return common.apply_sparsity(context, context.reduce_dataset(data)), stand_in


EXPERIMENT = Experiment(
    "Gait (SST paper, Table 1)",
    {"published": run_published, "fair": run_fair},
    {"epochs": 4, "samples": 800, "width": 16, "length": 128, "seeds": 1, "folds": 3},
    (
        "The baseline's dense layer has tanh, where the code of Zheng et al. has no activation. As in that code, the "
        "split balances the classes, and the epoch with the best validation accuracy is kept.",
        "Precision, recall and F1 are of the minority class, the older walkers.",
        common.SPARSITY_ASSUMPTION,
        *common.ASSUMPTIONS,
    ),
)
