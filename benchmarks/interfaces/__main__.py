"""Time every interface on a small and a large input.

Each measurement replaces its row in benchmarks/interfaces/results.json and docs/benchmarks/interfaces.md.
"""

import argparse
import compileall
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import gatewise
from benchmarks import machine, page_sections, results
from benchmarks.arguments import parse_positive_integer
from benchmarks.interfaces import page
from benchmarks.interfaces.catalogue import INTERFACES, SECTIONS, Call
from benchmarks.interfaces.inputs import SIZES, BenchmarkInputs
from benchmarks.results import Row
from benchmarks.versions import get_versions
from gatewise._utils.timing import Timing

_PACKAGES = ("gatewise", "torch", "scikit-learn", "pandas", "pyarrow", "onnxruntime")
_MIN_CALL_COUNT = 3
_MIN_SECONDS = 0.2
_MAX_SECONDS = 2.5


def main(arguments: list[str] | None = None) -> None:
    options = _parse_options(arguments)
    # An installed package has its bytecode, which a checkout may lack.
    compileall.compile_dir(Path(gatewise.__file__).parent, quiet=2)
    path, hardware = (
        options.output or page.RESULTS_FILE,
        machine.describe_hardware() | {"versions": get_versions(*_PACKAGES)},
    )
    recorded = page.load_results(path)
    rows = {(row["name"], row["size"]): row for row in recorded["times"] if recorded["machine"] == hardware}
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        directories = {"small": Path(small), "large": Path(large)}
        inputs = {size: BenchmarkInputs(SIZES[size], directories[size], options.epochs) for size in options.size}
        for name in options.names:
            interface = INTERFACES[name]
            for size in filter(inputs.__contains__, interface.sizes):
                rows[name, size] = {"name": name, "size": size} | _measure_call(
                    interface.prepare_call(inputs[size]), interface.is_repeatable
                )
                print(*(f"{key}={value}" for key, value in rows[name, size].items()), file=sys.stderr)
                recorded = {"machine": hardware, "times": list(rows.values())}
                results.save_results(recorded, path)
    page_sections.write_sections(page.PAGE, page.render_sections(recorded), print_only=bool(options.output))


def _parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    add, choices = parser.add_argument, [*SECTIONS, *INTERFACES]
    add("--only", nargs="+", choices=choices, default=list(SECTIONS), metavar="NAME", help=", ".join(choices))
    add("--skip", nargs="+", choices=choices, default=[], metavar="NAME")
    add("--size", nargs="+", choices=SIZES, default=list(SIZES))
    add("--output", type=Path, metavar="FILE", help="write the results to FILE, and do not update the docs")
    add("--epochs", type=parse_positive_integer, metavar="N", help="override the number of epochs; requires --output")
    options = parser.parse_args(arguments)
    if options.epochs and not options.output:
        parser.error("--epochs changes the default model, so it needs --output")
    selected_names, skipped_names = (
        {name for argument in group for name in SECTIONS.get(argument, [argument])}
        for group in (options.only, options.skip)
    )
    options.names = [name for name in INTERFACES if name in selected_names - skipped_names]
    return options


def _measure_call(call: Call, is_repeatable: bool) -> Row:
    """Return the median time of repeated calls. A slow call, or one that is not `is_repeatable`, runs once or twice."""
    seconds: list[float] = []
    cpu_before, start = _get_cpu_seconds(), perf_counter()
    while not seconds or (is_repeatable and _needs_more_calls(len(seconds), perf_counter() - start)):
        before = perf_counter()
        call()
        seconds.append(perf_counter() - before)
    mean_cpu = (_get_cpu_seconds() - cpu_before) / len(seconds)
    return results.serialize_timing(Timing.from_durations(seconds)) | {
        "calls": len(seconds),
        "mean_cpu": float(f"{mean_cpu:.3g}"),
    }


def _needs_more_calls(call_count: int, elapsed: float) -> bool:
    return elapsed < (_MAX_SECONDS if call_count < _MIN_CALL_COUNT else _MIN_SECONDS)


def _get_cpu_seconds() -> float:
    times = os.times()
    return process_time() + times.children_user + times.children_system


if __name__ == "__main__":
    main()
