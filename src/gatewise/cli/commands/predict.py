"""``gatewise predict``."""

from pathlib import Path
from typing import Annotated, Any

from gatewise._utils.files import check_output, write_csv
from gatewise._utils.formatting import format_count
from gatewise.cli import options
from gatewise.cli.inputs import is_forecaster, load_model, read_series_with_notes
from gatewise.cli.read_options import add_read_options
from gatewise.cli.rendering.console import print_csv, print_json, print_notes
from gatewise.cli.rendering.forecast import DEFAULT_COVERAGE, report_forecast


@add_read_options()
def run_command(
    model_file: options.ModelArgument,
    data: options.DataArgument,
    output: Annotated[
        Path | None, options.make_path_option("--output", "-o", help="CSV file to write. Default: standard output.")
    ] = None,
    check_range: options.RangeCheckOption = None,
    seed: options.UnusedSeedOption = 0,
    as_json: options.JsonOption = False,
    **read_options: Any,
) -> None:
    """Predict with a saved model.

    DATA needs no labels. It is read with the options of the training data, unless an option overrides them, and its
    columns are matched by name.
    """
    if output:
        check_output(output, model_file, data)

    from gatewise.data.reading import read_for_prediction
    from gatewise.metrics.predictions import describe_empty_samples, tabulate_predictions

    model = load_model(model_file, check_range)
    if is_forecaster(model):
        series = read_series_with_notes(data, like=model.schema_, **read_options)
        report_forecast(model, series, DEFAULT_COVERAGE, output, as_json)
        return
    dataset = read_for_prediction(data, model.schema_, **read_options)
    table = tabulate_predictions(model, dataset)
    if output:
        write_csv(output, table.header, table.iterate_rows())
    notes = (*dataset.notes, *describe_empty_samples(dataset))
    print_notes(*notes)
    if as_json:
        print_json(
            {
                "samples": len(dataset),
                "origins": table.origins,
                "predictions": table.predictions,
                "labels": table.labels,
                "probabilities": table.probabilities,
                "output": output,
                "notes": notes,
            }
        )
    elif output:
        print_notes(f"Wrote {format_count(len(dataset), 'prediction')} to {output}.")
    else:
        print_csv(table.header, table.iterate_rows())
