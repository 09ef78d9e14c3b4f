"""``gatewise compare``."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from gatewise._utils.files import check_output
from gatewise._utils.formatting import format_name_list
from gatewise.cli import options
from gatewise.cli.options import make_count_option, make_option, make_path_option
from gatewise.cli.read_options import add_read_options
from gatewise.cli.rendering.comparison import print_comparison
from gatewise.cli.rendering.console import print_json, print_notes
from gatewise.exceptions import ParameterError


@add_read_options()
def run_command(
    data: options.DataArgument,
    activations: Annotated[str, make_option("NAMES", "Comma-separated activations, baseline first.")] = "standard,sst",
    report: Annotated[Path | None, make_path_option(help="HTML report to write.")] = None,
    cv: Annotated[str, make_option("FOLDS", "Cross-validation: auto, time (chronological) or a fold count.")] = "auto",
    n_seeds: Annotated[int | None, make_count_option("Seeds per fold. Default: 2, or 3 if chronological.")] = None,
    scoring: Annotated[str | None, make_option("NAME", "Metric, such as mae. Default: accuracy or rmse.")] = None,
    margin: Annotated[float | None, make_option("NUMBER", "Equivalence margin: the largest negligible gap.")] = None,
    alpha: Annotated[float, make_option("NUMBER", "Family-wise significance level.")] = 0.05,
    train_sizes: Annotated[str, make_option("FRACTIONS", "Training fractions to sweep, such as 0.1,0.3.")] = "",
    sparsity: Annotated[str, make_option("FRACTIONS", "Fractions of zeroed values to sweep, such as 0.2,0.5.")] = "",
    horizon: Annotated[int | None, make_count_option("For a series: number of steps to forecast.")] = None,
    lookback: Annotated[int | None, make_count_option("For a series: number of past steps in the input.")] = None,
    cell: options.CellOption = None,
    network: options.NetworkOption = None,
    epochs: options.EpochsOption = None,
    device: options.DeviceOption = "cpu",
    n_jobs: options.JobsOption = None,
    scheduler: Annotated[str | None, make_option("ADDRESS", "Address of a Dask scheduler to run the fits on.")] = None,
    cache: options.CacheOption = None,
    no_cache: options.NoCacheOption = False,
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
    **read_options: Any,
) -> None:
    """Compare activations by cross-validation.

    Uses the model that train would select, or a forecaster for a series. Finished fits are cached, so repeating the
    command resumes an interrupted run.
    """
    from gatewise.data import read

    sizes, sparsities = _parse_fractions(train_sizes, "--train-sizes"), _parse_fractions(sparsity, "--sparsity")
    if report:
        check_output(report, data)
    dataset = read(data, **read_options)
    if dataset.series is not None and len(dataset.channels) > 1 and not dataset.options.target:
        raise ParameterError(f"set --target to the column to forecast; {data} has {format_name_list(dataset.channels)}")
    print_notes(*dataset.notes)

    # Imported after reading, so that an invalid file fails before torch and scikit-learn load.
    from gatewise.comparison import compare
    from gatewise.estimators.summary import create_estimator
    from gatewise.parallel.dask_backend import use_dask_cluster

    model = create_estimator(
        dataset, horizon=horizon, lookback=lookback, cell=cell, network=network, epochs=epochs, device=device
    )
    with use_dask_cluster(scheduler) if scheduler else nullcontext():
        result = compare(
            model,
            dataset,
            activations=activations,
            cv=int(cv) if cv.isdecimal() else cv,
            n_seeds=n_seeds or "auto",
            scoring=scoring,
            margin=margin,
            alpha=alpha,
            random_state=seed,
            n_jobs=n_jobs or -1,
            train_sizes=sizes,
            sparsity=sparsities,
            cache=not no_cache and (cache or True),
        )
    if report:
        result.to_html(report)
    if as_json:
        print_json(result.to_json() | {"report": report, "notes": dataset.notes})
    else:
        print_comparison(result, report)


def _parse_fractions(text: str, flag: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")] if text else []
    except ValueError:
        raise ParameterError(f"{flag} must be comma-separated fractions, such as 0.2,0.5; got {text!r}") from None
