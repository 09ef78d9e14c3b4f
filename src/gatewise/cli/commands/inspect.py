"""``gatewise inspect``."""

import shlex
from typing import TYPE_CHECKING, Any

from gatewise._utils.formatting import format_count, format_name_list
from gatewise.cli.options import DataArgument, JsonOption, UnusedSeedOption
from gatewise.cli.read_options import add_read_options
from gatewise.cli.rendering.console import print_fields, print_json, print_table

if TYPE_CHECKING:
    from gatewise.data.description import DatasetDescription

_MAX_ROWS = 50


@add_read_options()
def run_command(
    data: DataArgument, seed: UnusedSeedOption = 0, as_json: JsonOption = False, **read_options: Any
) -> None:
    """Show how a data file is parsed."""
    from gatewise.data import read
    from gatewise.data.description import describe_dataset

    info = describe_dataset(read(data, **read_options))
    if as_json:
        print_json(info.to_json())
        return
    print_fields(_format_description(info))
    if info.class_counts:
        rows = [[label, f"{count:,}", f"{count / info.sample_count:.1%}"] for label, count in info.class_counts.items()]
        if len(rows) > _MAX_ROWS:
            rows[_MAX_ROWS:] = [[f"and {len(rows) - _MAX_ROWS:,} more", "", ""]]
        print_table(["Class", "Samples", "Fraction"], rows)
    if info.target_ranges:
        rows = [[name, f"{low:.12g}", f"{high:.12g}"] for name, (low, high) in info.target_ranges.items()]
        print_table(["Target", "Minimum", "Maximum"], rows)
    if info.series:
        last_values = list(info.series["last_values"].items())[:_MAX_ROWS]
        print_table(["Channel", "Last value"], [[name, f"{value:.12g}"] for name, value in last_values])


def _format_description(info: "DatasetDescription") -> dict[str, object]:
    if info.image_shape:
        samples = f"{format_count(info.sample_count, 'image')} of {info.image_shape[0]} x {info.image_shape[1]} pixels"
    else:
        min_steps = "" if info.min_steps == info.max_steps else f"{info.min_steps:,} to "
        samples = f"{info.sample_count:,} of {min_steps}{format_count(info.max_steps or 0, 'step')}"
    if info.recording_count < info.sample_count:
        samples += f", windowed from {format_count(info.recording_count, 'recording')}"
    names = "" if info.channel_names[0] == "0" else f": {format_name_list(info.channel_names)}"
    has_rate = not (info.image_shape or info.series)
    return {
        "Samples": samples,
        "Series": info.series and "{first_time} to {last_time}, {calendar}".format(**info.series),
        "Channels": f"{info.channel_count:,}{names}",
        "Classes": None if info.target_ranges else info.class_count or "none",
        "Groups": info.group_count or "none",
        "Sampling rate": f"{info.rate:.4g} Hz" if info.rate else "unknown" if has_rate else None,
        "Gaps in time": f"{info.gap_count:,}" if has_rate else None,
        "Missing values": f"{info.missing_value_count:,}",
        "Dropped rows": f"{info.dropped_row_count:,}",
        "Read with": ", ".join(f"{name}={_quote_value(value)}" for name, value in info.options.items()) or None,
        **{f"Note {number}": note for number, note in enumerate(info.notes, 1)},
    }


def _quote_value(value: object) -> str:
    return shlex.quote(format_name_list(value) if isinstance(value, list) else str(value))
