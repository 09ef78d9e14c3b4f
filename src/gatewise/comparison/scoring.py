"""Resolving the `scoring` argument to a scorer and its metric."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn.metrics import check_scoring, get_scorer, get_scorer_names

from gatewise.comparison.statistics import ScoreMetric
from gatewise.exceptions import ParameterError
from gatewise.parallel.cache_keys import compute_digest

Scorer = Callable[[Any, Any, Any], float]

_ERROR_SCORERS = {
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "mse": "neg_mean_squared_error",
}


@dataclass(frozen=True)
class Scoring:
    """A scorer whose result has the direction of `metric`.

    Attributes:
        scorer: A scikit-learn scorer, for which higher is always better.
        metric: The metric that a call returns.
        is_builtin: Whether scikit-learn has a name for `scorer`. It must then be able to score the trivial baseline.
    """

    scorer: Scorer
    metric: ScoreMetric
    is_builtin: bool

    def __call__(self, model: Any, X: Any, y: Any) -> float:
        return self.metric.sign * float(self.scorer(model, X, y))

    def needs_calibration(self, class_count: int) -> bool:
        """Return whether rescaling a classifier's logits could change the score. True for an unknown function."""
        if getattr(self.scorer, "_response_method", None) == "predict":
            return False
        # With more than two classes, the softmax's temperature reorders one class's probabilities across samples.
        is_ranking = self.metric.name.startswith(("roc_auc", "average_precision")) and class_count == 2
        return not (is_ranking or self.metric.name == "top_k_accuracy")


def make_scoring(scoring: str | Scorer | None, is_classification: bool) -> Scoring:
    """Resolve `scoring`. None is accuracy or RMSE. Lower is better only for "rmse", "mae" and "mse"."""
    if scoring is None:
        scoring = "accuracy" if is_classification else "rmse"
    if isinstance(scoring, str):
        if scoring not in (*_ERROR_SCORERS, *get_scorer_names()):
            raise ParameterError(
                f"Unknown scoring {scoring!r}. Expected rmse, mae, mse or the name of a scikit-learn scorer, "
                "such as accuracy, balanced_accuracy, f1_macro, roc_auc, neg_log_loss or r2."
            )
        return Scoring(get_scorer(_ERROR_SCORERS.get(scoring, scoring)), ScoreMetric.from_name(scoring), True)
    try:
        inspect.signature(scoring).bind("model", "X", "y")
    except TypeError:
        raise ParameterError(
            f"scoring must be one name or one function of (model, X, y), got {scoring!r}. "
            "Wrap a metric in sklearn.metrics.make_scorer."
        ) from None
    try:
        scorer = check_scoring(scoring=scoring)
    except ValueError as error:  # Scikit-learn rejects its own metric functions.
        raise ParameterError(str(error)) from error
    if digest := compute_digest(scorer):
        for name in get_scorer_names():
            if compute_digest(get_scorer(name)) == digest:
                return make_scoring(name, is_classification)
    return Scoring(scorer, _infer_metric(scorer), is_builtin=False)


def _infer_metric(scorer: Any) -> ScoreMetric:
    """A scikit-learn metric inside `make_scorer` keeps its name, and so its margin and minimum half-width."""
    function: Any = getattr(scorer, "_score_func", None)
    if not str(getattr(function, "__module__", "")).startswith("sklearn."):
        return ScoreMetric("score", is_fraction=False)
    name = function.__name__.removesuffix("_score")
    return ScoreMetric.from_name(name) if scorer._sign > 0 else ScoreMetric(f"neg_{name}", is_fraction=False)
