"""Render the tables of docs/benchmarks/interfaces.md: ``python -m benchmarks.interfaces.page``."""

from pathlib import Path

from benchmarks import page_sections, report, results
from benchmarks.interfaces.catalogue import SECTIONS
from benchmarks.interfaces.inputs import SIZES
from benchmarks.results import Results
from benchmarks.tables import MISSING, Record, format_duration, format_markdown

PAGE = report.DOCS / "interfaces.md"
RESULTS_FILE = Path(__file__).with_name("results.json")

_HEADINGS = {"imports": "Statement", "library": "Call", "commands": "Command"}


def load_results(path: Path = RESULTS_FILE) -> Results:
    return results.load_results(path) if path.exists() else {"machine": None, "times": []}


def render_sections(recorded: Results) -> dict[str, str]:
    machine = recorded["machine"]
    text = machine and f"{report.describe_hardware(machine)}\n{report.describe_versions(machine['versions'])}"
    return {"machine": text or format_markdown([])} | {
        section: format_markdown(_make_table(section, recorded)) for section in SECTIONS
    }


def _make_table(section: str, recorded: Results) -> list[Record]:
    times = {(row["name"], row["size"]): format_duration(row["median"]) for row in recorded["times"]}
    columns = {"Time": "small"} if section == "imports" else {size.title(): size for size in SIZES}
    return [
        {_HEADINGS[section]: interface.title}
        | {heading: times.get((name, size), MISSING) for heading, size in columns.items()}
        for name, interface in SECTIONS[section].items()
        if any((name, size) in times for size in SIZES)
    ]


if __name__ == "__main__":
    page_sections.write_sections(PAGE, render_sections(load_results()), print_only=False)
