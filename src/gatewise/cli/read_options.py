"""The options for reading a file, declared once for all commands. Each is a keyword of `gatewise.read`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

CommandFunction = Callable[..., None]


def _define_option(value_type: type, metavar: str | None, help: str, *flags: str) -> Any:
    return Annotated[value_type | None, typer.Option(*flags, metavar=metavar, help=help)]


def _define_switch(flags: str, help: str) -> Any:
    return _define_option(bool, None, help, flags)


TABLE_OPTIONS = {
    "separator": _define_option(str, "TEXT", "Column delimiter: a character, tab or space."),
    "decimal": _define_option(str, "MARK", "Decimal mark: . or ,"),
    "day_first": _define_switch("--day-first/--month-first", "Field order of an ambiguous date such as 03/04/2024."),
    "time_format": _define_option(str, "FORMAT", "strptime format of the time column, such as %y%m%d."),
    "time_unit": _define_option(str, "UNIT", "Unit of numeric timestamps: h, min, s, ms, us or ns."),
    "header": _define_option(int, "LINE", "Line number of the header, or 0 for no header."),
    "sheet": _define_option(str, "NAME", "Worksheet name, or 1-based index."),
    "encoding": _define_option(str, "NAME", "Text encoding, such as cp1252."),
}
_OPTIONS = {
    "label": _define_option(str, "COLUMN", "Class label column."),
    "target": _define_option(str, "COLUMNS", "Numeric target columns, comma-separated."),
    "sequence": _define_option(str, "COLUMNS", "Columns that identify a sample within its group."),
    "group": _define_option(str, "COLUMN", "Group (subject) column. For a directory, also a path pattern."),
    "time": _define_option(str, "COLUMN", "Time or date column."),
    "channels": _define_option(str, "COLUMNS", "Input columns: comma-separated names, globs or ranges."),
    "ignore": _define_option(str, "COLUMNS", "Columns to drop: comma-separated names, globs or ranges."),
    "missing_value": _define_option(float, "NUMBER", "Sentinel that marks a missing value."),
    "layout": _define_option(str, "NAME", "Table layout: long (row per step), wide (row per sample) or continuous."),
    "window": _define_option(int, "STEPS", "Window length for a continuous recording."),
    "step": _define_option(int, "STEPS", "Stride between consecutive windows."),
    "rate": _define_option(float, "HZ", "Rate to resample to. For data without timestamps, its sampling rate."),
    "source_rate": _define_option(
        float, "HZ", "Sampling rate of a file without timestamps, which is resampled to --rate or the model's rate."
    ),
    "channels_first": _define_switch(
        "--channels-first/--channels-last", "Array axis order: (samples, channels, time) or (samples, time, channels)."
    ),
    "images": _define_switch("--images/--no-images", "Read an array as images, or as sequences."),
    "image_size": _define_option(str, "SIZE", "Size to resize image files to, such as 64 or 64x48."),
    **TABLE_OPTIONS,
}


def add_read_options(*names: str) -> Callable[[CommandFunction], CommandFunction]:
    """Add the options `names`, by default all, to a command. Its ``**read_options`` gets those that are set."""
    added = {
        name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_OPTIONS[name])
        for name in names or _OPTIONS
    }

    def wrap_command(command: CommandFunction) -> CommandFunction:
        @functools.wraps(command)
        def call_command(**arguments: Any) -> None:
            command(**{name: value for name, value in arguments.items() if value is not None or name not in added})

        *declared, _ = inspect.signature(command).parameters.values()
        call_command.__signature__ = inspect.Signature([*declared, *added.values()])  # type: ignore[attr-defined]
        return call_command

    return wrap_command
