"""Generate the benchmark page and its plot from a results file."""

import argparse
from pathlib import Path
from string import Template

from benchmarks import results, summary, tables
from benchmarks.results import Results, Row

DOCS = Path(__file__).parents[1] / "docs" / "benchmarks"

_TEMPLATE = Path(__file__).with_name("page.md")
_PLOT = "layers.png"
_WORST_SHAPE_COUNT = 10


def describe_machine(machine: Row) -> str:
    return (
        f"{describe_hardware(machine)} "
        f"Measured peak: {machine['peak_multiply_adds'] / 1e9:.0f} billion multiply-adds a second.\n"
        f"{describe_versions(machine['versions'])}"
    )


def describe_hardware(machine: Row) -> str:
    return (
        f"{machine['processor']}, {machine['system']}, {machine['vector_bits']}-bit vectors, "
        f"threads: {machine['threads']}."
    )


def describe_versions(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items()) + "."


def render_page(report_data: Results) -> str:
    machine, rows = report_data["machine"], report_data.get("layers", [])
    contents = {
        "means": tables.make_means_table(rows),
        "typical_means": tables.make_means_table(summary.select_typical(rows)),
        "worst": tables.make_shapes_table(summary.select_worst(rows, _WORST_SHAPE_COUNT), machine),
    } | {
        name: list(map(format_row, report_data.get(name, []))) for name, format_row in tables.SECTION_FORMATTERS.items()
    }
    return Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        {name: tables.format_markdown(table) for name, table in contents.items()},
        machine=describe_machine(machine),
        plot=_PLOT,
        every_shape=tables.format_shape_sections(rows, machine),
    )


def write_page(results_file: Path, output_directory: Path) -> Path:
    """Write the page and its plot into `output_directory`, and return the page's path."""
    from benchmarks.plot import save_plot  # Only the plot needs matplotlib.

    report_data = results.load_results(results_file)
    output_directory.mkdir(parents=True, exist_ok=True)
    save_plot(report_data, output_directory / _PLOT)
    path = output_directory / "layers.md"
    path.write_text(render_page(report_data), encoding="utf-8")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=results.RESULTS_FILE, metavar="FILE")
    parser.add_argument("--output", type=Path, default=DOCS, metavar="DIRECTORY")
    options = parser.parse_args()
    if not options.results.is_file():
        parser.error(f"{options.results} does not exist; `make bench` writes it")
    print(f"Wrote {write_page(options.results, options.output)}")


if __name__ == "__main__":
    main()
