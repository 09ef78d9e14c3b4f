"""Printing text, tables, CSV and JSON. Paths and labels are escaped, so they are never markup or terminal commands."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import typer

from gatewise._utils.files import format_csv
from gatewise._utils.formatting import escape_unprintable


def print_lines(*lines: str) -> None:
    """Print `lines` to standard output."""
    for line in lines:
        typer.echo(escape_unprintable(line))


def print_notes(*notes: str) -> None:
    """Print `notes` to standard error, so that the user sees them when standard output is piped."""
    for note in notes:
        typer.echo(escape_unprintable(note), err=True)


def print_json(fields: Mapping[str, object]) -> None:
    """Print the `fields` that are not None as one object. NaN and infinity, which JSON cannot hold, become null."""
    typer.echo(json.dumps({key: _to_json(value) for key, value in fields.items() if value is not None}, default=str))


def _to_json(value: Any) -> Any:
    if hasattr(value, "tolist"):  # A NumPy array or scalar.
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Print the text that `write_csv` would write, with control characters escaped."""
    cells = ([escape_unprintable(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    typer.echo(format_csv(list(map(escape_unprintable, header)), cells).replace("\r\n", "\n"), nl=False)


def print_fields(fields: Mapping[str, object]) -> None:
    """Print each heading and its value in two aligned columns. A field whose value is None is skipped."""
    fields = {heading: value for heading, value in fields.items() if value is not None}
    width = max(map(len, fields))
    print_lines(*(f"{heading:{width}}  {value!s}" for heading, value in fields.items()))


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print a blank line, any `title`, and a table in which all columns but the first are right-aligned."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (
        Column(escape_unprintable(name), justify="right" if index else "left") for index, name in enumerate(header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    # At the terminal's width, Rich would truncate the numbers of a wide table.
    Console(markup=False, emoji=False, highlight=False, width=1_000_000).print(title and f"\n{title}", table)
