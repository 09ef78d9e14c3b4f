"""Run the layer benchmark, or a part of it.

By default it runs everything, then writes benchmarks/results.json and docs/benchmarks/layers.md. With any option it
only prints its tables, unless --output is given.
"""

import argparse
from importlib import import_module
from pathlib import Path

import torch

from benchmarks import machine, report, results, summary, tables
from benchmarks.arguments import parse_positive_integer
from benchmarks.cells import CELLS
from benchmarks.results import BASELINES, Results
from benchmarks.sections import layers
from benchmarks.shapes import MODES, SHAPES, ProblemShape, draw_random_shapes


def main() -> None:
    options = _parse_options()
    machine.use_threads(options.threads)
    report_data: Results = {"machine": machine.describe_machine()}
    print(report.describe_machine(report_data["machine"]), end="\n\n", flush=True)
    for section in options.section:
        if section == "layers":
            rows = layers.measure_section(options.cell, options.mode, options.shape, options.baselines, options.rounds)
            report_data[section] = results.collect_rows(section, rows)
            _print_layers(report_data)
        else:
            rows = import_module(f"benchmarks.sections.{section}").measure_section()
            report_data[section] = results.collect_rows(section, rows)
            _print_table([tables.SECTION_FORMATTERS[section](row) for row in report_data[section]])
    if options.output:
        _write_report(report_data, options.output / results.RESULTS_FILE.name, options.output)
    elif options.is_full_run:
        _write_report(report_data, results.RESULTS_FILE, report.DOCS)


def _parse_options() -> argparse.Namespace:
    sections = ("layers", *tables.SECTION_FORMATTERS)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--section", nargs="+", choices=sections, help="default: all, or only layers if a layer option is given")
    add("--cell", nargs="+", choices=CELLS, default=list(CELLS))
    add("--mode", nargs="+", choices=MODES, default=MODES)
    add(
        "--peer",
        dest="baselines",
        nargs="*",
        choices=BASELINES,
        default=BASELINES,
        help="baselines to time; may be empty",
    )
    add("--shape", nargs="+", action="extend", type=_parse_shape, default=[], metavar="BATCH,STEPS,INPUTS,UNITS")
    add("--typical", action="store_true", help="the listed shapes with batch >= 16, inputs < 100 and units <= 128")
    add(
        "--random", type=parse_positive_integer, default=0, metavar="N", help="add N random shapes from the whole range"
    )
    add("--seed", type=int, default=0, help="the seed of --random")
    add(
        "--rounds", type=parse_positive_integer, default=3, help="timing rounds for the layer and its fastest baselines"
    )
    add("--threads", type=parse_positive_integer, default=torch.get_num_threads())
    add("--output", type=Path, metavar="DIRECTORY", help="directory for the results file, the page and the plot")
    options = parser.parse_args()

    changed = {name for name, value in vars(options).items() if value != parser.get_default(name)}
    options.is_full_run = not changed
    selects_layers = changed & {"cell", "mode", "baselines", "shape", "typical", "random"}
    options.section = options.section or (["layers"] if selects_layers else sections)
    options.shape = [
        *options.shape,
        *(shape for shape in SHAPES if options.typical and shape.is_typical),
        *draw_random_shapes(options.random, options.seed),
    ]
    return options


def _parse_shape(text: str) -> ProblemShape:
    sizes = text.split(",")
    if len(sizes) != len(ProblemShape._fields):
        raise argparse.ArgumentTypeError(f"expected BATCH,STEPS,INPUTS,UNITS, got {text!r}")
    return ProblemShape(*map(parse_positive_integer, sizes))


def _print_layers(report_data: Results) -> None:
    rows = report_data["layers"]
    _print_table(tables.make_shapes_table(rows, report_data["machine"]))
    if any(map(summary.find_best_baseline, rows)):
        _print_table(tables.make_means_table(rows), "Geometric means:\n")
        if len(summary.select_typical(rows)) < len(rows):
            _print_table(tables.make_means_table(summary.select_typical(rows)), "At typical sizes:\n")


def _print_table(table: list[tables.Record], title: str = "") -> None:
    if table:
        print(title + tables.format_markdown(table), end="\n\n", flush=True)


def _write_report(report_data: Results, results_file: Path, docs_directory: Path) -> None:
    results.save_results(report_data, results_file)
    print(f"Wrote {results_file} and {report.write_page(results_file, docs_directory)}")


if __name__ == "__main__":
    main()
