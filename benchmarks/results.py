"""The results file: a JSON object with the machine and a list of rows for each section."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gatewise._utils.timing import Timing

Row = dict[str, Any]
Results = dict[str, Any]

RESULTS_FILE = Path(__file__).parent / "results.json"

GATEWISE = "gatewise"
BASELINES = ("torch", "jax", "onnxruntime", "loop")


def serialize_timing(timing: Timing) -> Row:
    """Return the median seconds per call and their relative spread, rounded to significant digits."""
    return {"median": float(f"{timing.median:.4g}"), "spread": round(timing.spread, 3)}


def serialize_timings(timings: dict[str, Timing]) -> dict[str, Row]:
    return {name: serialize_timing(timing) for name, timing in timings.items()}


def save_results(results: Results, path: Path) -> None:
    """Write one row per line, which keeps the file short and its diffs readable."""

    def encode_value(value: object) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(map(encode_value, value)) + "\n]"
        return json.dumps(value, separators=(",", ":"))

    path.parent.mkdir(parents=True, exist_ok=True)
    sections = ",\n".join(f"{json.dumps(name)}:{encode_value(value)}" for name, value in results.items())
    path.write_text(f"{{\n{sections}\n}}\n", encoding="utf-8")


def load_results(path: Path) -> Results:
    return json.loads(path.read_text(encoding="utf-8"))


def collect_rows(section: str, rows: Iterable[Row]) -> list[Row]:
    """Consume `rows`, and print one progress dot for each."""
    print(section, end=" ", file=sys.stderr, flush=True)
    collected = []
    for row in rows:
        collected.append(row)
        print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return collected
