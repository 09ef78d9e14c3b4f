"""The input of a comparison's plots and HTML report. This module does not import matplotlib."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from gatewise._utils.formatting import format_name_list

_MAX_LISTED_NAMES = 60


@dataclass(frozen=True)
class MetricFormat:
    """How the scores of one metric are displayed.

    Attributes:
        name: The display name.
        higher_is_better: The direction of the displayed scores.
        is_fraction: Whether scores lie in [0, 1]. They are then shown in percent, and differences in points.

    Examples:
        >>> MetricFormat("accuracy", higher_is_better=True, is_fraction=True).format_difference(-0.0123)
        '\N{MINUS SIGN}1.23'
    """

    name: str
    higher_is_better: bool
    is_fraction: bool

    @property
    def scale(self) -> int:
        """The factor from a difference to its displayed value."""
        return 100 if self.is_fraction else 1

    @property
    def unit(self) -> str:
        """The suffix of a displayed difference."""
        return " points" if self.is_fraction else ""

    def format_score(self, score: float) -> str:
        """Return `score` as text. NaN becomes a dash."""
        return _format_number(score, ".1%" if self.is_fraction else ",.0f" if 1e3 <= abs(score) < 1e9 else "#.4g")

    def format_difference(self, difference: float) -> str:
        """Return `difference` as text, with a sign and without `unit`. NaN becomes a dash."""
        spec = "+z.2f" if self.is_fraction else "+,.0f" if 100 <= abs(difference) < 1e9 else "+z.3g"
        return _format_number(difference * self.scale, spec)


def _format_number(value: float, spec: str) -> str:
    return "\N{EN DASH}" if math.isnan(value) else format(value, spec).replace("-", "\N{MINUS SIGN}")


def format_long_name_list(names: Collection[object]) -> str:
    """Join `names` with commas. Only a list of more than 60 is abbreviated."""
    return ", ".join(map(str, names)) if len(names) <= _MAX_LISTED_NAMES else format_name_list(names)


@dataclass(frozen=True, eq=False)
class ReportData:
    """A finished comparison, without samples or models. Errors that scikit-learn negates are positive here.

    Attributes:
        sentence: The verdict.
        metric: The format of the scores.
        margin: The equivalence margin.
        alpha: The family-wise significance level.
        table: Indexed by arm, with the baseline first and any trivial baseline last. The columns are score,
            difference, low, high, outcome and failed.
        fold_differences: One row per fold, and one column per arm except the baseline: its score minus the baseline's.
        runs: The columns arm, fold, seed and score.
        sweeps: The columns sweep, share, arm, those of `table`, and margin.
        curves: The columns arm, fold, seed, epoch, loss, and any validation metrics.
        confusion: For each arm of a classifier, the counts by true class (rows) and predicted class (columns).
        failures: The columns arm, fold, seed, train_size, sparsity and error.
        folds: One row per fold: the sizes train and test, and held_out, the tested subjects or time range, if any.
        source: The name of the data file, or an empty string.
        size: A description of the data's size.
        notes: The notes from reading the data, and the warnings from the fits.
        provenance: The settings and versions, as ``{heading: {name: text}}``.
    """

    sentence: str
    metric: MetricFormat
    margin: float
    alpha: float
    table: pd.DataFrame
    fold_differences: pd.DataFrame
    runs: pd.DataFrame
    sweeps: pd.DataFrame
    curves: pd.DataFrame
    confusion: Mapping[str, pd.DataFrame]
    failures: pd.DataFrame
    folds: pd.DataFrame
    source: str
    size: str
    notes: Sequence[str]
    provenance: Mapping[str, Mapping[str, str]]

    @property
    def baseline(self) -> str:
        """The label of the first arm."""
        return str(self.table.index[0])
