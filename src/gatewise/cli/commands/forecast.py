"""``gatewise forecast``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gatewise._utils.files import check_output
from gatewise._utils.formatting import format_name_list
from gatewise.cli import options
from gatewise.cli.inputs import read_series_with_notes
from gatewise.cli.options import make_count_option, make_path_option
from gatewise.cli.read_options import TABLE_OPTIONS, add_read_options
from gatewise.cli.rendering.forecast import DEFAULT_COVERAGE, report_forecast
from gatewise.exceptions import ParameterError


@add_read_options("target", "time", "channels", "ignore", "missing_value", *TABLE_OPTIONS)
def run_command(
    data: options.DataArgument,
    horizon: Annotated[int, make_count_option("Number of steps to forecast.")] = 1,
    lookback: Annotated[int | None, make_count_option("Number of past steps in the model's input.")] = None,
    season: Annotated[int | None, make_count_option("Seasonal period in steps, or 1 for none.")] = None,
    coverage: Annotated[
        float, typer.Option(min=0.01, max=0.999, metavar="FRACTION", help="Coverage of the prediction intervals.")
    ] = DEFAULT_COVERAGE,
    output: Annotated[Path | None, make_path_option("--output", "-o", help="CSV file for the forecast.")] = None,
    save: Annotated[Path | None, make_path_option(help="Model file to write, for predict and evaluate.")] = None,
    activation: options.ActivationOption = "sst",
    epochs: options.EpochsOption = None,
    device: options.DeviceOption = "cpu",
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
    **read_options: Any,
) -> None:
    """Forecast a time series, with prediction intervals.

    Also prints the validation errors of the model and of the naive forecasts.
    """
    for path in filter(None, (output, save)):
        check_output(path, data)
    if output and save and output.resolve() == save.resolve():
        raise ParameterError(f"--output and --save must be different files, but both are {output}")
    series = read_series_with_notes(data, **read_options)
    if not series.options.target and len(series.names) > 1:
        raise ParameterError(f"set --target to the column to forecast; {data} has {format_name_list(series.names)}")

    # Imported after reading, so that an invalid file fails before torch and scikit-learn load.
    from gatewise.estimators.forecasting import Forecaster

    model = Forecaster(lookback=lookback or "auto", horizon=horizon, season=season or "auto")
    model.set_params(activation=activation, epochs=epochs or "auto", device=device, random_state=seed).fit(series)
    if save:
        model.save(save)
    report_forecast(model, series, coverage, output, as_json)
