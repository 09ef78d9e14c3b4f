"""Resolution of the column options against the columns of a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.data.inference.columns import has_values
from gatewise.data.inference.plan import DirectoryFiles
from gatewise.data.inference.wide_columns import expand_channel_stems
from gatewise.data.names import select_names
from gatewise.data.options import ReadOptions
from gatewise.data.tables import Table
from gatewise.exceptions import ParameterError

ROLES = ("label", "target", "group", "time", "sequence")
"""The roles, in the order of detection."""


@dataclass(frozen=True)
class RoleConstraints:
    """What is fixed before `assign_roles` runs, and which of its heuristics apply.

    Attributes:
        columns: The columns of each role in `ROLES`, or None to detect them.
        selected_channels: The columns that can become channels, in order.
        required_channels: The columns that are channels regardless of their names and values.
        ignored: The columns that are not channels.
        drops_empty_columns: Whether empty columns are excluded from the channels.
        drops_counters: Whether row counters are excluded from the channels.
        detects_run_ids: Whether to detect subject ids from their values.
        rejects_times_with_units: Whether times such as "0.02 s" raise an error if there is no other time column.
    """

    columns: dict[str, tuple[str, ...] | None]
    selected_channels: Sequence[str]
    required_channels: set[str]
    ignored: set[str]
    drops_empty_columns: bool
    drops_counters: bool
    detects_run_ids: bool
    rejects_times_with_units: bool


def resolve_constraints(
    table: Table,
    options: ReadOptions,
    files: DirectoryFiles | None,
    optional: Collection[str] = (),
    channels: Sequence[str] = (),
) -> RoleConstraints:
    """Resolve the column options against `table`.

    Args:
        table: The only table, or the first table of a directory.
        options: The read options.
        files: The files of the directory, if any. Roles that their paths provide get no column.
        optional: The names of the options whose columns may be absent.
        channels: Columns that override `options.channels`.

    Returns:
        The constraints for `assign_roles`.

    Raises:
        InputError: An option names an absent column, or gives a channel a second role.
    """

    def select_columns(option: str) -> list[str]:
        patterns = expand_channel_stems(getattr(options, option), table.names) if getattr(options, option) else []
        return select_names(table.names, patterns, option, must_match=option not in optional) if patterns else []

    path_values = {"label": files.labels, "target": files.labels, "group": files.groups} if files else {}
    columns = {
        role: () if path_values.get(role) else _resolve_role(table, role, options, is_optional=role in optional)
        for role in ROLES
    }
    required_channels = set(channels or filter(None, map(table.find_column, options.channels or ())))
    for role, names in columns.items():
        if role != "target" and (conflicts := required_channels.intersection(names or ())):
            raise ParameterError(f"{format_name_list(conflicts)} cannot be both {format_option(role)} and a channel")
    return RoleConstraints(
        columns,
        channels or select_columns("channels") or table.names,
        required_channels,
        set(select_columns("ignore")).difference(channels),
        drops_empty_columns=not (options.channels or files),
        drops_counters=not options.channels,
        detects_run_ids=not (options.channels or files),
        rejects_times_with_units=not options.time,
    )


def _resolve_role(table: Table, role: str, options: ReadOptions, *, is_optional: bool) -> tuple[str, ...] | None:
    """Return the columns that the option `role` names, () for "none", or None if they must be detected."""
    value = getattr(options, role)
    names = (value,) if isinstance(value, str) else value
    if not names:
        return None
    if len(names) == 1 and names[0].lower() == "none" and not table.find_column("none"):
        return ()
    if role == "time" and len(names) > 2:
        raise ParameterError(
            f"{format_option('time')} takes one column, or a date and a time of day; got {format_name_list(names)}"
        )
    if is_optional:
        matches = filter(None, map(table.find_column, names))
        columns = tuple(name for name in matches if has_values(table, name, as_labels=role in ("label", "group")))
        return columns if len(columns) == len(names) or (columns and role == "sequence") else None
    if role == "target":
        return tuple(select_names(table.names, names, role))
    return tuple(table.resolve_column(name, format_option(role)) for name in names)
