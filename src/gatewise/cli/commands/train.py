"""``gatewise train``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gatewise._utils.files import check_output
from gatewise.cli import options
from gatewise.cli.options import make_count_option, make_option, make_path_option
from gatewise.cli.read_options import add_read_options
from gatewise.cli.rendering.console import print_fields, print_json, print_notes
from gatewise.cli.rendering.scores import format_summary, print_score_tables, serialize_summary


@add_read_options()
def run_command(
    data: options.DataArgument,
    output: Annotated[Path | None, make_path_option("--output", "-o", metavar="MODEL", help="Output file.")] = None,
    test: Annotated[Path | None, make_path_option(metavar="DATA", help="Test set. Default: a part of DATA.")] = None,
    refit: Annotated[bool, typer.Option("--refit", help="After the held-out test, refit on all of DATA.")] = False,
    activation: options.ActivationOption = None,
    cell: options.CellOption = None,
    network: options.NetworkOption = None,
    causal: Annotated[bool | None, typer.Option("--causal", help="Causal model, for export --stateful.")] = None,
    class_weight: Annotated[str | None, make_option("balanced", "Weight classes by inverse frequency.")] = None,
    epochs: options.EpochsOption = None,
    batch_size: Annotated[int | None, make_count_option("Samples per batch.")] = None,
    learning_rate: Annotated[float | None, make_option("NUMBER", "Peak learning rate.")] = None,
    calibrate: Annotated[
        bool | None, typer.Option("--calibrate/--no-calibrate", help="Calibrate the probabilities. Default: on.")
    ] = None,
    check_range: options.RangeCheckOption = None,
    device: options.DeviceOption = "cpu",
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
    **read_options: Any,
) -> None:
    """Train, evaluate and save a model.

    The model is a sequence classifier, a regressor if --target is set, or an image classifier if DATA holds images.
    """
    from gatewise.data import read
    from gatewise.data.evaluation import check_labelled, check_test_set, describe_overlap

    if output:
        check_output(output, data, test)
    dataset = read(data, **read_options)
    check_labelled(dataset)
    notes, test_set = list(dataset.notes), None
    if test:
        test_set = read(test, like=dataset.schema)
        check_test_set(dataset, test_set)
        notes += [f"Test data: {note}" for note in test_set.notes] + describe_overlap(dataset, test_set)
    print_notes(*notes)

    # Imported after reading, so that an invalid file fails before torch and scikit-learn load.
    from gatewise.estimators.summary import create_estimator, fit_and_summarize, fit_with_hold_out

    model = create_estimator(
        dataset,
        activation=activation,
        cell=cell,
        network=network,
        causal=causal,
        class_weight=class_weight,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        calibrate=calibrate,
        device=device,
        verbose=True,
        random_state=seed,
    )
    if test:
        summary = fit_and_summarize(model, dataset, test_set, check_range=check_range is not False)
    else:
        summary = fit_with_hold_out(model, dataset, seed, refit)
    if output:
        model.save(output)

    if as_json:
        print_json(serialize_summary(summary) | {"output": output, "notes": notes})
        return
    print_fields(format_summary(summary) | {"Model file": output or "not saved; pass -o model.gw"})
    if summary.scores:
        print_score_tables(summary.scores)
