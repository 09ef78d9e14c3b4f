"""The default forecaster against the naive forecasts, on the rows after its training part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

import gatewise as gw
from benchmarks.results import Row
from benchmarks.versions import get_versions
from gatewise.data.series_reading import read_series

_FIRST_SERIES_SEED = 1000  # No series from this seed on was used to choose a default.
_TEST_ROW_COUNT = 200
_GOLD_FILE = "gold_prices/GC=F_yahoo_2000_2024.csv"

Values = NDArray[Any]


@dataclass(frozen=True)
class ForecastCase:
    """`load_series(seed, *paths)` returns the series and its number of training rows."""

    title: str
    horizon: int
    load_series: Callable[..., tuple[Any, int]]
    files: tuple[str, ...] = ()


def generate_random_walk(steps: Values, rng: Generator) -> Values:
    return 500 + rng.normal(size=len(steps)).cumsum()


def generate_sine(steps: Values, rng: Generator) -> Values:
    return 50 + 5 * np.sin(steps * np.pi / 6) + rng.normal(size=len(steps))


def generate_growing_season(steps: Values, rng: Generator) -> Values:
    return 100 * np.exp(0.01 * steps + 0.2 * np.sin(steps * np.pi / 6) + 0.03 * rng.normal(size=len(steps)))


def generate_weekly_walk(steps: Values, rng: Generator) -> Values:
    return generate_random_walk(steps, rng) / 2 + 3 * rng.normal(size=7)[steps % 7] + rng.normal(size=len(steps))


def _generate_series(generate: Callable[[Values, Generator], Values], row_count: int, seed: int) -> tuple[Values, int]:
    return generate(np.arange(row_count + _TEST_ROW_COUNT), np.random.default_rng(_FIRST_SERIES_SEED + seed)), row_count


def _load_gold(seed: int, path: Path) -> tuple[Any, int]:
    series = read_series(path, target="Close")
    return series, len(series) * 4 // 5


CASES = {
    "gold_day": ForecastCase("Gold", 1, _load_gold, (_GOLD_FILE,)),
    "gold_week": ForecastCase("Gold", 5, _load_gold, (_GOLD_FILE,)),
    "short_walk": ForecastCase("Random walk", 3, partial(_generate_series, generate_random_walk, 40)),
    "long_walk": ForecastCase("Random walk", 5, partial(_generate_series, generate_random_walk, 500)),
    "sine": ForecastCase("Sine of period 12", 6, partial(_generate_series, generate_sine, 48)),
    "growing_season": ForecastCase("Growing season of 12", 12, partial(_generate_series, generate_growing_season, 120)),
    "week_on_a_walk": ForecastCase("Week on a random walk", 7, partial(_generate_series, generate_weekly_walk, 300)),
}


def measure_forecaster(name: str, directory: Path | None, seed: int, epochs: int | None = None) -> Row:
    """Return the result row of one fit. `seed` seeds both the model and a synthetic series."""
    case = CASES[name]
    series, row_count = case.load_series(seed, *(Path(directory or "", file) for file in case.files))
    model = gw.Forecaster(horizon=case.horizon, epochs=epochs or "auto", random_state=seed)
    start = perf_counter()
    model.fit(series[:row_count])
    seconds, errors = perf_counter() - start, model.evaluate(series).iloc[0]
    metrics = ("rmse", "naive_rmse", "seasonal_naive_rmse", "coverage")
    return (
        {"set": name, "model": "forecaster", "seed": seed, "rows": row_count}
        | {metric: float(f"{errors[metric]:.6g}") for metric in metrics}
        | {"seconds": {"fit": float(f"{seconds:.4g}")}, "versions": get_versions("gatewise", "torch")}
    )
