"""A forecast and a forecaster's errors, as text, CSV and JSON."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gatewise._utils.files import write_csv
from gatewise.cli.rendering.console import print_fields, print_json, print_table

if TYPE_CHECKING:
    import pandas as pd

    from gatewise.data.series import TimeSeries
    from gatewise.estimators.forecasting import Forecaster

DEFAULT_COVERAGE = 0.9
# The JSON keys, which are also the columns of the error table. Only `Forecaster.evaluate` gives the last.
_ERROR_KEYS = (
    "forecasts", "rmse", "mae", "naive_rmse", "naive_mae", "seasonal_naive_rmse", "seasonal_naive_mae", "coverage",
)  # fmt: skip


def report_forecast(
    model: "Forecaster", series: "TimeSeries", coverage: float, output: Path | None, as_json: bool
) -> None:
    """Print the forecast from the end of `series` with the model's validation errors, and write it to any `output`."""
    import pandas as pd

    from gatewise.data.calendars import format_iso_times

    table, info, targets = model.forecast(series, coverage), series.describe(), model.targets_
    last_time, *times = format_iso_times(series.times[-1:].append(pd.Index(table["time"])), like=series.times)
    table["time"] = times
    last_values = pd.DataFrame(series.values, columns=series.names)[targets].ffill().iloc[-1]
    if output:
        write_csv(output, list(table.columns), table.itertuples(index=False))
    if as_json:
        shape = (-1,) if len(targets) == 1 else (-1, len(targets))
        print_json(
            {
                **{key: table[key].to_numpy().reshape(shape) for key in ("forecast", "lower", "upper")},
                "times": times[:: len(targets)],
                "last_time": last_time,
                "last_value": _unwrap_single(last_values),
                **serialize_errors(model.errors_),
                "coverage": coverage,
                "rows": len(series),
                "calendar": info["calendar"],
                "season": _unwrap_single(pd.Series(model.seasons_)),
                "lookback": model.lookback_,
            }
        )
        return
    fields = {"Series": f"{len(series):,} rows from {info['first_time']} to {last_time}; {info['calendar']}"}
    for index, (name, value) in enumerate(last_values.items()):
        fields[f"Target {index + 1}" if len(targets) > 1 else "Target"] = (
            f"{name}, last value {value:.15g}; seasonal period {model.seasons_[index]}; "
            f"network weight {model.trust_[index]:.2f}"
        )
    print_fields(fields)
    rows = (
        [row["time"], row["target"], *_format_numbers(row[["forecast", "lower", "upper"]], row["upper"] - row["lower"])]
        for _, row in table.iterrows()
    )
    print_table(["Time", "Target", "Forecast", "Lower", "Upper"], rows, f"Forecast, {coverage * 100:.4g}% intervals")
    print_errors(model.errors_, "Errors on the end of the training series, by a model that was fitted without it")


def serialize_errors(errors: "pd.DataFrame") -> dict[str, Any]:
    """Return the JSON fields of an error table: scalars for one target, and lists for several."""
    return {"targets": list(errors.index)} | {key: _unwrap_single(errors[key]) for key in _ERROR_KEYS if key in errors}


def print_errors(errors: "pd.DataFrame", title: str) -> None:
    """Print the errors of the model and of the naive forecasts for each target, and any measured coverage."""
    prefixes = {"gatewise": "", "naive": "naive_", "seasonal naive": "seasonal_naive_"}
    rows = (
        [target, method, *_format_numbers([row[f"{prefix}rmse"], row[f"{prefix}mae"]], row["naive_rmse"] / 10)]
        for target, row in errors.iterrows()
        for method, prefix in prefixes.items()
    )
    print_table(["Target", "Forecast", "RMSE", "MAE"], rows, title)
    for target, fraction in errors["coverage"].items() if "coverage" in errors else ():
        print_fields({"Coverage": f"{fraction:.1%} of {target} was within its {DEFAULT_COVERAGE:.0%} interval"})


def _format_numbers(numbers: Any, scale: float) -> list[str]:
    """Round `numbers` at the fourth significant digit of `scale`."""
    decimals = 3 - math.floor(math.log10(scale)) if 0 < scale < math.inf else 99
    return [f"{number:,.{max(decimals, 0)}f}" if -12 < decimals < 14 else f"{number:.10g}" for number in numbers]


def _unwrap_single(values: "pd.Series[Any]") -> Any:
    return values.tolist()[0] if len(values) == 1 else values.tolist()
