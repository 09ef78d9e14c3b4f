"""The data of a comparison of classifiers or regressors."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from gatewise.comparison.arms import get_final_estimator, get_parameter_prefix
from gatewise.comparison.problem import DataSummary, FitTask, Problem
from gatewise.comparison.scoring import Scoring
from gatewise.data import Dataset, as_labels
from gatewise.data.evaluation import check_labelled
from gatewise.data.sparsity import mask_random_values
from gatewise.data.splitting import make_folds
from gatewise.estimators import ImageClassifier
from gatewise.exceptions import DataError
from gatewise.parallel.cache_keys import compute_digest
from gatewise.report.data import format_long_name_list


@dataclass(frozen=True, eq=False)
class SampleProblem(Problem):
    """Labelled samples.

    Attributes:
        data: The samples, labels and groups.
        fits_on_dataset: Whether ``fit`` receives a `Dataset`, which includes the recordings, instead of arrays.
        drops_channel_axis: Whether the samples came without a channel axis, which a pipeline's first step may require.
    """

    data: Dataset
    fits_on_dataset: bool
    drops_channel_axis: bool

    @property
    def y(self) -> NDArray[Any]:
        return np.asarray(self.data.y)

    def compute_cache_key(self) -> str | None:
        data = replace(self.data, source=None, notes=())  # Neither the path nor the wording of a note affects a fit.
        return compute_digest(data, self.fits_on_dataset, self.drops_channel_axis, self.scoring, self.seed)

    def compute_trivial_score(self, fold: int) -> float:
        train, test = self.folds.splits[fold]
        model = DummyRegressor() if self.classes is None else DummyClassifier(strategy="prior")
        model.fit(train[:, None], self.y[train])
        return self.scoring(model, self._get_inputs(self.data.take(test)), self.y[test])

    def fit_and_score(self, model: Any, task: FitTask) -> tuple[float, list[list[int]]]:
        (train, test), data = self.folds.splits[task.fold], self.data
        if task.condition.sparsity:
            data = replace(data, X=mask_random_values(data.X, task.condition.sparsity, self.seed))
        train_data = data.take(self._sample_indices(train, task.condition.train_size, task.seed))
        if self.fits_on_dataset:
            model.fit(train_data)
        else:
            keywords = {} if data.groups is None else {f"{get_parameter_prefix(model)}groups": train_data.groups}
            model.fit(self._get_inputs(train_data), train_data.y, **keywords)
        X, y = self._get_inputs(data.take(test)), self.y[test]
        score = self.scoring(model, X, y)
        if self.classes is None:
            return score, []
        pairs = np.searchsorted(self.classes, np.column_stack([y, model.predict(X)]))
        return score, np.column_stack(np.unique(pairs, axis=0, return_counts=True)).tolist()

    def summarize_data(self) -> DataSummary:
        data = self.data
        digest = compute_digest(data.X, data.y, data.groups)
        return DataSummary(data.format_size(), data.channels, data.options, data.notes, digest)

    def describe_test_set(self, test: NDArray[np.int64]) -> str:
        if self.data.groups is None:
            return ""
        groups = sorted(pd.unique(self.data.groups[test]))
        return f"{'subject' if len(groups) == 1 else 'subjects'} {format_long_name_list(groups)}"

    def _get_inputs(self, data: Dataset) -> Any:
        if not self.drops_channel_axis:
            return data.X
        return data.X[..., 0] if isinstance(data.X, np.ndarray) else [sample[:, 0] for sample in data.X]

    def _sample_indices(self, train: NDArray[np.int64], fraction: float, seed: int) -> NDArray[np.int64]:
        """Draw `fraction` of each class, rounded up. For one `seed`, the subsets are nested."""
        if fraction == 1:
            return train
        shuffled = np.random.default_rng(seed).permutation(train)
        strata = [shuffled] if self.classes is None else [shuffled[self.y[shuffled] == name] for name in self.classes]
        return np.sort(np.concatenate([part[: math.ceil(round(fraction * len(part), 6))] for part in strata]))


def make_sample_problem(
    model: Any, X: Any, y: ArrayLike | None, groups: ArrayLike | None, cv: Any, scoring: Scoring, seed: int
) -> SampleProblem:
    """Validate the data and split it into folds. `y` and `groups` replace those of a `Dataset`."""
    estimator = get_final_estimator(model)
    if estimator is model:
        data = estimator.prepare_training_data(X)
        # The channels are now last, so no fit or prediction may transpose the samples again.
        data = replace(data, options=replace(data.options, channels_first=False))
    elif isinstance(X, Dataset):
        data = X
    elif isinstance(estimator, ImageClassifier):  # Not validated: only a pipeline's first step knows what it accepts.
        data = Dataset(np.asarray(X), kind="images")
    else:
        data = Dataset(X if isinstance(X, list | tuple) else np.asarray(X))
    if y is None and data.y is None and data.source is None:
        raise DataError("compare needs y: the class or the targets of each sample")

    classify, is_dataset = is_classifier(estimator), isinstance(X, Dataset)
    labels = estimator.validate_targets(check_labelled(data) if y is None else y, len(data))
    data = replace(data, y=labels, groups=data.groups if groups is None else _convert_groups(groups, len(data)))
    # Splitting caches arrays on its argument. It gets a copy, so that they are not sent to every worker.
    folds = make_folds(replace(data), cv, classify=classify, seed=seed)
    trivial_name, classes = ("the majority class", np.unique(labels)) if classify else ("the mean", None)
    is_flat = data.kind == "sequences" and not is_dataset and np.ndim(_get_first_sample(X)) == 1
    return SampleProblem(folds, scoring, seed, trivial_name, classes, data, is_dataset and estimator is model, is_flat)


def _convert_groups(groups: ArrayLike, sample_count: int) -> NDArray[Any]:
    is_datetime = np.asarray(groups).dtype.kind == "M"  # For example, the day of each recording.
    return as_labels(np.asarray(groups).astype(str) if is_datetime else groups, sample_count, "groups")


def _get_first_sample(X: Any) -> Any:
    return X[0] if isinstance(X, list | tuple) else np.asarray(X)[0]
