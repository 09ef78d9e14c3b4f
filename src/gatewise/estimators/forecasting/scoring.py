"""Tables that compare forecasts with the actual values and with the naive baselines."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gatewise.estimators.forecasting.regular_series import RegularSeries
from gatewise.estimators.forecasting.windows import FloatArray, IndexArray, gather_future_values, gather_steps


def tabulate_forecast_errors(
    series: RegularSeries, rows: IndexArray, targets: Mapping[str, int], seasons: Sequence[int], **forecasts: FloatArray
) -> pd.DataFrame:
    """Tabulate forecasts with the actual values and the naive forecasts.

    Args:
        series: The series that contains the origins and the actual values.
        rows: The source row of each origin.
        targets: The column index of each target, by name.
        seasons: The seasonal naive period of each target.
        **forecasts: Further table columns, each of shape `(rows, horizon, targets)`. `forecast` is required.

    Returns:
        One row for each origin, lead and target whose actual value is observed.
    """
    origins, horizon, columns = series.step_indices[rows], forecasts["forecast"].shape[1], list(targets.values())
    cells = {"actual": gather_future_values(series.values[:, columns], origins, horizon), **forecasts}
    for name, periods in (("naive", [1] * len(columns)), ("seasonal_naive", seasons)):
        pairs = zip(series.values.T[columns], periods, strict=True)
        cells[name] = np.stack([_compute_naive(values, origins, horizon, period) for values, period in pairs], axis=2)
    is_observed = ~np.isnan(cells["actual"] + cells["naive"])
    origin, lead, target = np.nonzero(is_observed)
    row = np.searchsorted(series.step_indices, origins[origin] + lead + 1)
    index = {"origin": series.times[rows[origin]], "lead": lead + 1, "time": series.times[row], "row": row}
    names = np.array(list(targets))[target]
    return pd.DataFrame({**index, "target": names, **{name: values[is_observed] for name, values in cells.items()}})


def summarize_errors(table: pd.DataFrame) -> pd.DataFrame:
    """Reduce a result of `tabulate_forecast_errors` to each target's RMSE, MAE and, given bounds, coverage."""
    rows = {}
    for target, group in table.groupby("target", sort=False):
        row: dict[str, float] = {"forecasts": len(group)}
        for column, prefix in (("forecast", ""), ("naive", "naive_"), ("seasonal_naive", "seasonal_naive_")):
            errors = (group[column] - group["actual"]).abs().to_numpy()
            # A sum of squares would overflow or underflow at extreme magnitudes.
            row |= {f"{prefix}rmse": np.hypot.reduce(errors) / len(errors) ** 0.5, f"{prefix}mae": errors.mean()}
        if "lower" in group:
            row["coverage"] = group["actual"].between(group["lower"], group["upper"]).mean()
        rows[target] = row
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("target")


def _compute_naive(values: FloatArray, origins: IndexArray, horizon: int, season: int) -> FloatArray:
    """Repeat the last observed value of the same phase, or else of any phase. Returns shape `(origins, horizon)`."""
    series, leads = pd.Series(values), np.arange(1, horizon + 1)
    filled_by_phase = np.asarray(series.groupby(np.arange(len(values)) % season).ffill(), np.float64)
    forecasts = gather_steps(filled_by_phase, origins[:, None] - (-leads % season))
    return np.where(np.isnan(forecasts), series.ffill().to_numpy()[origins, None], forecasts)
