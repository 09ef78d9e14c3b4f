"""Loading the model files and the series that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gatewise.cli.rendering.console import print_notes

if TYPE_CHECKING:
    from gatewise.data.series import TimeSeries


def load_model(path: Path, check_range: bool | None) -> Any:
    """Load the estimator in `path`, and override its `check_range` unless that is None."""
    from gatewise import load

    return load(path) if check_range is None else load(path).set_params(check_range=check_range)


def is_forecaster(model: object) -> bool:
    """Return whether a fitted model is a `Forecaster`, without importing the forecasting package."""
    return hasattr(model, "lookback_")


def read_series_with_notes(path: Path, **read_options: Any) -> "TimeSeries":
    """Read a series, and print the reader's notes."""
    from gatewise.data.series_reading import read_series

    series = read_series(path, **read_options)
    print_notes(*series.notes)
    return series
