"""Formats rows of results for the page and the terminal. A table is a list of records that map headings to text."""

from collections.abc import Sequence

from benchmarks import summary
from benchmarks.results import BASELINES, GATEWISE, Row
from benchmarks.shapes import ProblemShape

Record = dict[str, str]

BASELINE_HEADINGS = {"torch": "torch", "jax": "JAX", "onnxruntime": "ONNX Runtime", "loop": "Loop"}
MISSING = "-"


def format_markdown(table: Sequence[Record], omit: Sequence[str] = ()) -> str:
    """Format `table` with aligned columns, without the columns that are empty or in `omit`."""
    if not table:
        return "Not measured."
    nonempty_headings = (
        heading for heading in table[0] if any(record.get(heading, MISSING) != MISSING for record in table)
    )
    headings = [heading for heading in nonempty_headings if heading not in omit]
    lines = [headings, *([record.get(heading, MISSING) for heading in headings] for record in table)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def make_means_table(rows: Sequence[Row]) -> list[Record]:
    return [
        {"Layer": cell, "Mode": mode, "Shapes": str(len(group))}
        | {"Best peer": _format_ratio(summary.compute_mean_speedup(group))}
        | {
            BASELINE_HEADINGS[baseline]: _format_ratio(summary.compute_mean_speedup(group, baseline))
            for baseline in BASELINES
        }
        | {"Worst shape": _format_ratio(min(summary.compute_speedups(group), default=None))}
        for (cell, mode), group in summary.group_rows(rows, ("cell", "mode")).items()
    ]


def make_shapes_table(rows: Sequence[Row], machine: Row | None = None) -> list[Record]:
    return [
        {"Layer": row["cell"]}
        | _format_case(row)
        | {"Time": _format_time(row["times"][GATEWISE]), "Spread": f"{row['times'][GATEWISE]['spread']:.0%}"}
        | ({"Of peak": f"{summary.compute_peak_fraction(row, machine):.0%}"} if machine else {})
        | {"Best peer": _format_ratio(summary.compute_speedup(row))}
        | {BASELINE_HEADINGS[baseline]: _format_ratio(summary.compute_speedup(row, baseline)) for baseline in BASELINES}
        for row in rows
    ]


def format_shape_sections(rows: Sequence[Row], machine: Row | None = None) -> str:
    """Format one Markdown section per cell and mode, with a table of its shapes."""
    return "\n\n".join(
        f"### {cell}, {mode}\n\n{format_markdown(make_shapes_table(group, machine), omit=('Layer', 'Mode'))}"
        for (cell, mode), group in summary.group_rows(rows, ("cell", "mode")).items()
    )


def _format_custom_gate(row: Row) -> Record:
    built_in, custom = row["times"]["built-in"], row["times"]["lambda"]
    times = {"Built-in gate": _format_time(built_in), "Lambda": _format_time(custom)}
    return _format_case(row) | times | {"Lambda / built-in": _format_time_ratio(custom, built_in)}


def _format_cold_start(row: Row) -> Record:
    return {
        "Layer": f"`{row['layer']}`",
        "Shape": str(ProblemShape(*row["shape"])),
        "First gradient": _format_time(row["time"]),
    }


def _format_memory(row: Row) -> Record:
    return _format_case(row) | {
        f"{name} memory": f"{layer['bytes'] / 1e6:.1f} MB" for name, layer in row["layers"].items()
    }


def _format_long_sequences(row: Row) -> Record:
    return _format_memory(row) | {f"{name} time": _format_time(layer) for name, layer in row["layers"].items()}


def _format_unequal_lengths(row: Row) -> Record:
    times = row["times"]
    return (
        _format_case(row)
        | {"Real steps": f"{row['real_share']:.0%}"}
        | {name: _format_time(time) for name, time in times.items()}
        | {"Lengths / full": _format_time_ratio(times["gatewise lengths"], times["gatewise full"])}
    )


def _format_nipuna(row: Row) -> Record:
    module, eager, silu = (row["times"][name] for name in (GATEWISE, "eager", "silu"))
    return {
        "Size": ", ".join(map(str, row["size"])),
        "Format": row["format"],
        "Betas": str(row["betas"]),
        "Module": _format_time(module),
        "Eager / module": _format_time_ratio(eager, module),
        "Module / SiLU": _format_time_ratio(module, silu),
    }


SECTION_FORMATTERS = {
    "own_gate": _format_custom_gate,
    "cold_start": _format_cold_start,
    "memory": _format_memory,
    "long_sequences": _format_long_sequences,
    "unequal_lengths": _format_unequal_lengths,
    "nipuna": _format_nipuna,
}
"""The function that formats one row of each section other than "layers". A key also names a module in `sections`."""


def _format_case(row: Row) -> Record:
    return {"Mode": row["mode"], "Shape": str(ProblemShape(*row["shape"]))}


def _format_ratio(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{ratio:.{2 if ratio < 10 else 1}f}x"


def _format_time_ratio(time: Row, baseline: Row) -> str:
    return _format_ratio(time["median"] / baseline["median"])


def _format_time(time: Row) -> str:
    return format_duration(time["median"])


def format_duration(seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:g} {unit}"


def format_megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"
