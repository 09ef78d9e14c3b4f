"""Choosing an estimator for a data set, fitting it, and summarizing the fit."""

import copy
import time
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import is_classifier

from gatewise._utils.formatting import format_count, format_option
from gatewise.data import Dataset, hold_out
from gatewise.data.evaluation import check_labelled, check_test_set
from gatewise.estimators.input_range import InputRange
from gatewise.estimators.registry import find_estimator_class
from gatewise.exceptions import InputError, ParameterError
from gatewise.metrics import Scores, evaluate


@dataclass(frozen=True)
class TrainingSummary:
    """The sizes, duration and scores of one fit.

    Attributes:
        estimator: The estimator's class name.
        samples: The number of training samples.
        channels: The number of channels.
        classes: The number of classes, for a classifier.
        activation: The estimator's `activation` parameter.
        backend: The back end of the recurrent layers, if there are any.
        backend_detail: The reason for that back end.
        epochs: The number of epochs that ran.
        loss: The training loss of the last epoch.
        fit_seconds: The wall-clock time of `fit`.
        scores: The scores on the test set, if there was one.
        split: A description of the hold-out split, if no test set was supplied.
    """

    estimator: str
    samples: int
    channels: int
    classes: int | None
    activation: str
    backend: str | None
    backend_detail: str | None
    epochs: int
    loss: float
    fit_seconds: float
    scores: Scores | None
    split: str | None = None


def create_estimator(data: Dataset, **parameters: Any) -> Any:
    """Create an unfitted estimator for the kind and task of a data set.

    Args:
        data: The training data.
        **parameters: Constructor arguments. A value of None keeps the default.

    Returns:
        The estimator.

    Raises:
        ParameterError: If a parameter does not apply to that estimator.
    """
    model = find_estimator_class(_choose_estimator_name(data))()
    overrides = {name: value for name, value in parameters.items() if value is not None}
    if unknown := sorted(overrides.keys() - model.get_params().keys()):
        raise ParameterError(
            f"{format_option(unknown[0])} does not apply to the {type(model).__name__} that this data needs"
        )
    return model.set_params(**overrides)


def fit_and_summarize(
    model: Any, train: Dataset, test: Dataset | None = None, check_range: bool = True
) -> TrainingSummary:
    """Fit a classifier or regressor in place, and score it.

    Args:
        model: The estimator.
        train: The training set.
        test: The test set. It is checked against `train` before the fit.
        check_range: Whether to reject a `test` far outside the range of `train`. `model.check_range` is unchanged.

    Returns:
        The summary.
    """
    if test is not None:
        check_test_set(train, test)
        if check_range and train.kind == "sequences":
            input_range = InputRange.from_samples(train.sequences, None)
            input_range.check_samples(train.schema.align(test).sequences, train.channels, None)
    start = time.perf_counter()
    model.fit(train)
    fit_seconds = time.perf_counter() - start
    # The documented format of `explain_backend` is "<name>: <reason>". Both parts are only displayed.
    explanation = model.explain_backend(train.take([0])) if train.kind == "sequences" else ""
    backend, _, backend_detail = explanation.partition(":")
    return TrainingSummary(
        estimator=type(model).__name__,
        samples=len(train),
        channels=len(train.channels),
        classes=len(model.classes_) if is_classifier(model) else None,
        activation=model.activation,
        backend=backend or None,
        backend_detail=backend_detail.strip() or None,
        epochs=len(model.history_),
        loss=model.history_[-1]["loss"],
        fit_seconds=fit_seconds,
        scores=None if test is None else evaluate(copy.copy(model).set_params(check_range=check_range), test),
    )


def fit_with_hold_out(model: Any, data: Dataset, seed: int = 0, refit: bool = False) -> TrainingSummary:
    """Fit a classifier or regressor in place on part of the data, and score it on the rest.

    Args:
        model: The estimator.
        data: The labelled data. If it cannot be split, all of it is used for training and there are no scores.
        seed: The seed of the split.
        refit: Whether to fit again on all of `data` after scoring.

    Returns:
        The summary of the last fit, with the scores of the first.
    """
    all_samples = f"all {format_count(len(data), 'sample')}"
    try:
        split = hold_out(data, seed)
    except InputError as error:
        description = f"Nothing was held out: {str(error).rstrip('.')}. The model was trained on {all_samples}."
        return replace(fit_and_summarize(model, data), split=description)
    # A held-out subject may be out of the training range, and the score should reflect that.
    summary = fit_and_summarize(model, data.take(split.train), data.take(split.test), check_range=False)
    if refit:
        description = f"{split.sentence} After the test, the model was retrained on {all_samples}."
        return replace(fit_and_summarize(model, data), scores=summary.scores, split=description)
    training_samples, option = format_count(len(split.train), "other sample"), format_option("refit", True)
    return replace(
        summary, split=f"{split.sentence} The model was trained on {training_samples}; {option} trains it on all."
    )


def _choose_estimator_name(data: Dataset) -> str:
    if data.series is not None:
        return "Forecaster"
    check_labelled(data)
    if data.kind == "sequences":
        return "SequenceRegressor" if data.task == "regression" else "SequenceClassifier"
    if data.task == "regression":
        raise ParameterError(f"images can only be classified; they need class labels, and no {format_option('target')}")
    return "ImageClassifier"
