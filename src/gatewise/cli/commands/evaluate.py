"""``gatewise evaluate``."""

from typing import Any

from gatewise.cli.inputs import is_forecaster, load_model, read_series_with_notes
from gatewise.cli.options import DataArgument, JsonOption, ModelArgument, RangeCheckOption, UnusedSeedOption
from gatewise.cli.read_options import add_read_options
from gatewise.cli.rendering.console import print_fields, print_json, print_notes
from gatewise.cli.rendering.forecast import DEFAULT_COVERAGE, print_errors, serialize_errors
from gatewise.cli.rendering.scores import format_scores, print_score_tables, serialize_scores


@add_read_options()
def run_command(
    model_file: ModelArgument,
    data: DataArgument,
    check_range: RangeCheckOption = None,
    seed: UnusedSeedOption = 0,
    as_json: JsonOption = False,
    **read_options: Any,
) -> None:
    """Evaluate a saved model on labelled data.

    DATA is read with the options of the training data, unless an option overrides them.
    """
    from gatewise.data import read
    from gatewise.metrics import evaluate

    model = load_model(model_file, check_range)
    if is_forecaster(model):
        errors = model.evaluate(read_series_with_notes(data, like=model.schema_, **read_options), DEFAULT_COVERAGE)
        if as_json:
            print_json(serialize_errors(errors) | {"method": errors.attrs["method"]})
        else:
            print_errors(errors, f"Errors on {errors.attrs['method']}")
        return
    dataset = read(data, like=model.schema_, **read_options)
    scores = evaluate(model, dataset)
    print_notes(*dataset.notes)
    if as_json:
        print_json(serialize_scores(scores) | {"notes": dataset.notes})
    else:
        print_fields(format_scores(scores))
        print_score_tables(scores)
