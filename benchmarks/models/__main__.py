"""Score and time the default models and their baselines.

Each finished run replaces its row in benchmarks/models/results.json and docs/benchmarks/models.md.
All data sets run with one seed before the next seed starts.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import torch

from benchmarks import machine, page_sections, results
from benchmarks.arguments import parse_positive_integer
from benchmarks.models import classifiers, datasets, forecasts, page, result_store
from benchmarks.models.job import MODELS
from benchmarks.results import Row

_SOURCES = datasets.DATASETS | forecasts.CASES
_ALL_MODELS = (*MODELS, "forecaster")


def main(arguments: list[str] | None = None) -> None:
    options = _parse_options(arguments)
    machine.use_threads(options.threads)
    path, hardware = options.output or result_store.RESULTS_FILE, machine.describe_hardware()
    recorded = result_store.load_results(path)
    finished_runs = (
        result_store.find_finished_runs(recorded, hardware, timed=not options.untimed) if options.resume else set()
    )
    try:
        for row in _measure_runs([run for run in _list_runs(options) if run not in finished_runs], options):
            print(*(f"{name}={value}" for name, value in row.items() if name != "versions"), file=sys.stderr)
            recorded = result_store.merge_row(
                recorded, hardware, result_store.drop_timings(row) if options.untimed else row
            )
            results.save_results(recorded, path)
    except subprocess.CalledProcessError as error:
        sys.exit(f"A fit ended with status {error.returncode}. The earlier ones are kept; --resume skips them.")
    finally:
        page_sections.write_sections(page.PAGE, page.render_sections(recorded), print_only=bool(options.output))


def _parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIRECTORY", help="default: GATEWISE_DATA")
    add("--set", nargs="+", choices=_SOURCES, help="default: all data sets in the data directory")
    add("--model", nargs="+", choices=_ALL_MODELS, default=_ALL_MODELS)
    add("--seeds", type=parse_positive_integer, default=3, metavar="N", help="run seeds 0 to N - 1")
    add("--resume", action="store_true", help="skip the runs in the results file, regardless of version")
    add("--untimed", action="store_true", help="record no timings")
    add("--threads", type=parse_positive_integer, default=torch.get_num_threads())
    add("--rocket-python", type=Path, metavar="FILE", help="an interpreter that has aeon; default: ROCKET_PYTHON")
    add("--output", type=Path, metavar="FILE", help="write the results to FILE, and do not update the docs")
    add("--epochs", type=parse_positive_integer, metavar="N", help="override the number of epochs; requires --output")
    options = parser.parse_args(arguments)

    if options.epochs and not options.output:
        parser.error("--epochs changes the default model, so it needs --output")
    options.data = datasets.resolve_data_directory(options.data)
    missing_files = {
        name: datasets.find_missing_files(_SOURCES[name].files, options.data) for name in options.set or _SOURCES
    }
    if files := sorted({file for files in missing_files.values() for file in files}):
        prefix = f"{options.data} lacks" if options.data else "Give --data or set GATEWISE_DATA to a directory with"
        message = f"{prefix} {', '.join(files)}; see docs/benchmarks/models.md."
        if options.set:
            parser.error(message)
        print(message, "Skipping the data sets that need them.", file=sys.stderr)
    options.set = [name for name, files in missing_files.items() if not files]
    options.rocket_python = options.rocket_python or Path(os.environ.get("ROCKET_PYTHON", ".venv-rocket/bin/python"))
    if any(model == "minirocket" for _, model, _ in _list_runs(options)) and not options.rocket_python.is_file():
        parser.error(f"there is no {options.rocket_python}; `make bench-models` makes MiniRocket's environment")
    return options


def _list_runs(options: argparse.Namespace) -> list[result_store.RunKey]:
    pairs = [(name, model) for name in options.set for model in options.model]
    applicable_pairs = [(name, model) for name, model in pairs if (name in forecasts.CASES) == (model == "forecaster")]
    return [(name, model, seed) for seed in range(options.seeds) for name, model in applicable_pairs]


def _measure_runs(runs: list[result_store.RunKey], options: argparse.Namespace) -> Iterator[Row]:
    load_split = cache(partial(datasets.load_split, directory=options.data))
    for name, model, seed in runs:
        if model == "forecaster":
            yield forecasts.measure_forecaster(name, options.data, seed, options.epochs)
        else:
            python = options.rocket_python if model == "minirocket" else Path(sys.executable)
            yield classifiers.measure_classifier(python, model, load_split(name), seed, options.threads, options.epochs)


if __name__ == "__main__":
    main()
