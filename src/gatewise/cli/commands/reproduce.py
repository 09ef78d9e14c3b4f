"""``gatewise reproduce``."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gatewise._utils.files import check_output
from gatewise.cli import options
from gatewise.cli.options import make_count_option, make_option, make_path_option
from gatewise.cli.rendering.console import print_json, print_lines, print_notes, print_table

if TYPE_CHECKING:
    from gatewise.papers.experiments import Reproduction

_EXPERIMENT_NAMES = "sign-language, gait, wisdm, uci-har, gold, nipuna-ccnn, nipuna-gradients or curves."
_LIMIT_NAMES = ("epochs", "samples", "width", "length", "seeds", "folds")
# Omitted from the recorded options, because they do not affect the results.
_UNRECORDED_PARAMETERS = ("name", "report", "cache", "no_cache", "n_jobs", "as_json")


def run_command(
    invocation: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"Experiment: {_EXPERIMENT_NAMES}")],
    data_path: Annotated[
        Path | None, make_path_option("--data", metavar="PATH", help="Location of the data. Default: download it.")
    ] = None,
    protocol: Annotated[str, make_option("NAMES", "Protocols to run, such as published,fair. Default: all.")] = "",
    quick: Annotated[bool, typer.Option("--quick", help="Apply limits that reduce the run to about a minute.")] = False,
    epochs: Annotated[int | None, make_count_option("Maximum number of epochs.")] = None,
    samples: Annotated[int | None, make_count_option("Maximum number of samples.", minimum=40)] = None,
    width: Annotated[int | None, make_count_option("Maximum number of units per layer.")] = None,
    length: Annotated[int | None, make_count_option("Maximum number of steps per sample.")] = None,
    folds: Annotated[int | None, make_count_option("Maximum number of folds.", minimum=2)] = None,
    seeds: Annotated[int | None, make_count_option("Runs per arm: in total as published, otherwise per fold.")] = None,
    sparse_samples: Annotated[
        bool, typer.Option("--sparse-samples", help="Zero 20% of the samples instead of 20% of the values.")
    ] = False,
    report: Annotated[Path | None, make_path_option(help="HTML report to write. Default: gatewise-NAME.html.")] = None,
    device: options.DeviceOption = "cpu",
    n_jobs: options.JobsOption = None,
    cache: options.CacheOption = None,
    no_cache: options.NoCacheOption = False,
    seed: options.SeedOption = 0,
    as_json: options.JsonOption = False,
) -> None:
    """Reproduce an experiment of the SST or NIPUNA paper.

    Runs it as published and under a fair protocol. A limit applies equally to every arm, and the results are labelled
    as reduced. Finished fits are cached, so repeating the command resumes an interrupted run.
    """
    from gatewise.papers.context import ProtocolContext
    from gatewise.papers.experiments import run_experiment
    from gatewise.papers.report import write_report

    if report:
        check_output(report, data_path)
    limits: Any = {key: invocation.params[key] for key in _LIMIT_NAMES if invocation.params[key]}
    cache_setting = not no_cache and (cache or True)
    context = ProtocolContext(data_path, limits, seed, device, n_jobs or -1, cache_setting, True, sparse_samples)
    run = run_experiment(name, context, protocol.replace(",", " ").split(), quick)
    run = replace(run, command=_format_command(invocation))
    if not as_json:
        _print_reproduction(run)
    write_report(run, report := report or options.choose_report_path(name))
    print_notes(*["This run is reduced, so it tests no claim."] * quick, f"Wrote the report to {report}.")
    if as_json:
        print_json(run.to_json() | {"report": report})


def _format_command(invocation: typer.Context) -> str:
    """Return the command line that repeats the results."""
    words = ["gatewise", "reproduce", invocation.params["name"]]
    for option in invocation.command.params:
        value = invocation.params.get(option.name or "")
        if option.name not in _UNRECORDED_PARAMETERS and value and value != option.default:
            words += option.opts[:1] if value is True else [option.opts[0], str(value)]
    return shlex.join(words)


def _print_reproduction(run: "Reproduction") -> None:
    from gatewise.papers.tables import format_statement, make_metric_table

    print_lines(run.experiment.title)
    printed_notes: set[str] = set()
    for protocol, result in run.results.items():
        label = f" (reduced: {result.reduced})" if result.reduced else ""
        if result.rows:
            print_table(*make_metric_table(result.rows), title=f"Protocol: {protocol}{label}")
        print_lines(*(note for note in result.notes if note not in printed_notes))
        printed_notes.update(result.notes)
        for claim in result.claims:
            print_lines(f"- {claim.claim}. Found: {claim.evidence}. It {format_statement(claim)}.")
