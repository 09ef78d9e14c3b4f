"""`compare`, the entry point of the package."""

import secrets
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from gatewise._utils.files import StrPath
from gatewise.comparison.arms import ArmSpecs, disable_option, get_final_estimator, make_arms
from gatewise.comparison.plan import ComparisonPlan, compute_trivial_scores, make_sweeps
from gatewise.comparison.problem import Problem, run_fit
from gatewise.comparison.result import Comparison
from gatewise.comparison.sample_problem import make_sample_problem
from gatewise.comparison.scoring import Scorer, make_scoring
from gatewise.comparison.series_problem import make_series_problem
from gatewise.comparison.statistics import check_margin_and_alpha
from gatewise.data import Dataset
from gatewise.estimators import Forecaster
from gatewise.exceptions import InputError, ParameterError
from gatewise.parallel.runner import run_jobs


def compare(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    activations: ArmSpecs = ("standard", "sst"),
    groups: ArrayLike | None = None,
    cv: Any = "auto",
    n_seeds: int | str = "auto",
    scoring: str | Scorer | None = None,
    margin: float | None = None,
    alpha: float = 0.05,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    train_sizes: Iterable[float] | float | None = None,
    sparsity: Iterable[float] | float | None = None,
    cache: bool | StrPath = True,
    verbose: bool = True,
) -> Comparison:
    """Fit each arm on the same folds with the same seeds, and test its difference from the first arm.

    An arm is a copy of `model` with one choice of activations or other parameters. Arms that differ only in their
    activations start from the same weights and see the same batches.

    A forecaster's score pools all leads and is averaged over the targets. Arms with different lookbacks are scored on
    the same rows.

    On a Dask cluster, start one single-threaded worker process per core. The data is sent to each worker once, and
    again if its last replica is lost. A few tasks that never run, shown as ``no-worker``, prevent Dask from dropping it
    between fits. Registered activations are sent with the fits, and the cache stays on the calling machine. A fit
    fails, and is not cached, if a registered activation gives other outputs in its worker than in the caller.

    Args:
        model: A `SequenceClassifier`, `SequenceRegressor`, `ImageClassifier` or `Forecaster`, or a pipeline that ends
            in a classifier or a regressor. It is not modified, and its `random_state` is ignored.
        X: The samples or the series, as for ``model.fit``, or a `Dataset` from `gatewise.read`.
        y: The class or the targets of each sample, shape `(sample_count,)` or `(sample_count, target_count)`. It
            replaces the `y` of a `Dataset`. None for a forecaster.
        activations: The arms: activation names, or ``{label: parameters of the model}``. The first is the baseline.
            In a pipeline, ``step__name`` sets a parameter of any step. With names, a `gate` or `dense_activation` on
            `model` is rejected if it would override the difference between them.
        groups: The subject of each sample, shape `(sample_count,)`. No subject is in both parts of a fold. Omit
            it to score on known subjects.
        cv: ``"auto"``, ``"time"``, a number of folds, a scikit-learn splitter, or a list of ``(train, test)`` indices.
            A number selects the same kind of folds as ``"auto"``, with at most one per subject. With ``"time"``,
            samples without dates or windows are taken in the given order, and without `groups`, each long recording is
            cut in time, so the score applies to known recordings.
        n_seeds: The number of fits of each arm in each fold. ``"auto"`` is 2, or 3 for folds in time order.
        scoring: ``"rmse"``, ``"mae"``, ``"mse"``, the name of a scikit-learn scorer, or a function of
            ``(model, X, y)``. The default is accuracy for a classifier, and otherwise RMSE. Lower is better only for
            the first three. A custom function has an unknown range, so its interval has no minimum width.
        margin: The largest difference that counts as equivalent, in the units of the score. The default is 0.01 for
            a score in [0, 1], and otherwise 2% of the baseline's error.
        alpha: The family-wise significance level, over all arms.
        random_state: The seed of the folds, the fits and the sparsity mask, or None for a random one.
        n_jobs: The number of concurrent fits; -1 is one per core, which is also the local maximum. None is 1, unless a
            joblib context sets it. Each process loads torch and holds its own copy of the data.
        train_sizes: Fractions of the training data, in (0, 1], at which to repeat the comparison. The test sets are
            unchanged.
        sparsity: Fractions of the values to zero, in [0, 1), at which to repeat the comparison. The other values are
            not rescaled. The zeroed values are passed as NaN, which each step of a pipeline must accept. Forecasts are
            scored on the remaining values.
        cache: The directory for finished fits, True for the default one, or False for no cache. On Linux, the
            default follows ``XDG_CACHE_HOME``. A corrupt entry is recomputed.
        verbose: Whether to show progress on standard error.

    Returns:
        The verdict and the tables behind it. A fit that fails is listed in `Comparison.failures`.

    Raises:
        ParameterError: If an argument is invalid. This is raised before the first fit.
        DataError: If the data is invalid for `model`.
        InputError: If every fit fails.

    Examples:
        >>> import numpy as np, gatewise as gw
        >>> X = np.random.default_rng(0).normal(size=(40, 5))
        >>> result = gw.compare(gw.SequenceClassifier(epochs=1), X, X[:, 0] > 0, cv=2, n_seeds=1, cache=False)
        >>> result.table.index.tolist(), result.verdict.outcomes
        (['standard', 'sst', 'majority class'], {'sst': 'inconclusive'})
    """
    estimator = get_final_estimator(model)
    arms, sweeps = make_arms(model, activations), make_sweeps(train_sizes, sparsity)
    scorer = make_scoring(scoring, is_classifier(estimator))
    check_margin_and_alpha(margin, alpha, scorer.metric)
    seed = secrets.randbits(32) if random_state is None else _check_integer("random_state", random_state, 0, "None")
    seed_count = None if n_seeds == "auto" else _check_integer("n_seeds", n_seeds, 1, "'auto'")

    problem: Problem
    if isinstance(estimator, Forecaster):
        if y is not None or groups is not None or estimator is not model:
            raise ParameterError("A Forecaster is compared on a series alone, with no y, groups or pipeline")
        problem = make_series_problem(arms, X, cv, scorer, seed, min(sweeps.get("train_size", [1.0])))
    else:
        problem = make_sample_problem(model, X, y, groups, cv, scorer, seed)
        for arm in arms:
            if estimator is model:  # `problem` then holds the samples with their channels last.
                disable_option(arm.model, "channels_first")
            if problem.classes is not None and not scorer.needs_calibration(len(problem.classes)):
                disable_option(arm.model, "calibrate")
    seeds = problem.folds.make_seeds(seed_count or problem.folds.default_seed_count, seed)
    source = X.source if isinstance(X, Dataset) else None
    plan = ComparisonPlan(problem, arms, seeds, sweeps, compute_trivial_scores(problem), margin, alpha, cv, source)

    results = run_jobs(run_fit, problem, plan.list_fits(), cache=cache, n_jobs=n_jobs, verbose=verbose)
    if all(result.error for result in results.values()):
        raise InputError(f"All {len(results)} fits failed, the first with {next(iter(results.values())).error}")
    return Comparison(plan, results)


def _check_integer(name: str, value: object, minimum: int, alternative: str) -> int:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ParameterError(f"{name} must be {alternative} or an integer of at least {minimum}, got {value!r}")
    return int(value)
