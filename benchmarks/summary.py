"""Computes the reported metrics from rows of timings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from benchmarks.results import GATEWISE, Row
from benchmarks.shapes import ProblemShape

BEST_BASELINE = "best"


def find_best_baseline(row: Row) -> str | None:
    baselines = {name: time["median"] for name, time in row["times"].items() if name != GATEWISE}
    return min(baselines, key=baselines.__getitem__, default=None)


def compute_speedup(row: Row, baseline: str = BEST_BASELINE) -> float | None:
    """Return the time of `baseline` divided by the time of the layer, or None if that baseline did not run."""
    time = row["times"].get(find_best_baseline(row) if baseline == BEST_BASELINE else baseline)
    return time["median"] / row["times"][GATEWISE]["median"] if time else None


def compute_speedups(rows: Iterable[Row], baseline: str = BEST_BASELINE) -> list[float]:
    return [ratio for row in rows if (ratio := compute_speedup(row, baseline)) is not None]


def compute_mean_speedup(rows: Iterable[Row], baseline: str = BEST_BASELINE) -> float | None:
    ratios = compute_speedups(rows, baseline)
    return geometric_mean(ratios) if ratios else None


def select_worst(rows: Iterable[Row], count: int) -> list[Row]:
    """Return the `count` rows with the lowest speedup over the best baseline."""
    return sorted(filter(find_best_baseline, rows), key=compute_speedup)[:count]


def compute_peak_fraction(row: Row, machine: Row) -> float:
    return row["multiply_adds"] / row["times"][GATEWISE]["median"] / machine["peak_multiply_adds"]


def select_typical(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if ProblemShape(*row["shape"]).is_typical]


def group_rows(rows: Iterable[Row], keys: Sequence[str]) -> dict[tuple[str, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return dict(groups)
