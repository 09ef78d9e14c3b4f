"""Assignment of a role to each column of a table, from its name and values."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.data.inference.columns import (
    count_distinct_values,
    find_counter_columns,
    find_empty_columns,
    find_run_id_columns,
    has_repeated_rows,
    is_discrete,
    match_columns,
)
from gatewise.data.inference.constraints import ROLES, RoleConstraints
from gatewise.data.inference.headers import (
    COUNTER_KEYWORDS,
    DEVICE_KEYWORDS,
    GROUP_KEYWORDS,
    LABEL_KEYWORDS,
    METADATA_KEYWORDS,
    SEQUENCE_KEYWORDS,
    TIME_KEYWORDS,
    is_identifier,
    is_role_candidate,
    matches_keyword,
)
from gatewise.data.inference.plan import ColumnRoles
from gatewise.data.inference.time_column import find_time_columns, reject_times_with_units
from gatewise.data.tables import Table

_GENERATED_NAME = re.compile(r"column\d+")
_MAX_DEVICE_COUNT = 64
_MAX_INTEGER_CLASS_COUNT = 100
_MAX_FRACTIONAL_CODE_COUNT = 20
_MAX_COUNT_COLUMNS, _MIN_COUNT_VALUES = 12, 5


def assign_roles(table: Table, constraints: RoleConstraints, notes: list[str]) -> ColumnRoles:
    """Detect the roles that `constraints` leave open, and select the channels.

    Args:
        table: The table.
        constraints: The roles and channels that are fixed.
        notes: Receives a note for each detected role, and one for the excluded columns.

    Returns:
        The role of each column.
    """
    fixed = constraints.required_channels.union(*filter(None, constraints.columns.values()))
    kinds = {name: table.infer_kind(name) for name in table.names if name not in fixed}
    candidates = [name for name, kind in kinds.items() if kind == "time" or is_role_candidate(name)]
    if not has_column_names(table):
        candidates += [name for name in (table.names[0], table.names[-1]) if name in kinds and name not in candidates]
    roles = _detect_open_roles(table, constraints, candidates, notes)

    assigned = constraints.ignored | (set().union(*roles.values()) - constraints.required_channels)
    excluded = {name for name, kind in kinds.items() if kind in ("text", "time")}
    excluded |= {name for name in candidates if _is_metadata(table, name)}
    if table.has_header and [name for name in table.names[:2] if _GENERATED_NAME.fullmatch(name)] == [table.names[0]]:
        excluded |= kinds.keys() & {table.names[0]}  # An unnamed first column is a saved DataFrame index.
    excluded -= assigned

    def filter_unused(names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in assigned and name not in excluded]

    selected = constraints.selected_channels
    if constraints.drops_empty_columns:
        excluded.update(find_empty_columns(table, filter_unused(selected)))
    if constraints.drops_counters:
        excluded.update(find_counter_columns(table, filter_unused(selected)))
    run_ids = []
    if constraints.detects_run_ids and not (roles["group"] or roles["sequence"]):
        run_ids = find_run_id_columns(table, filter_unused(list(kinds)))
        run_ids = run_ids if set(filter_unused(selected)) - set(run_ids) else []
    excluded.update(run_ids)
    if dropped := [name for name in selected if name in excluded]:
        if constraints.rejects_times_with_units and not roles["time"]:
            reject_times_with_units(table, dropped)
        notes.append(
            f"Dropped text, id or time columns: {format_name_list(dropped)}. "
            f"Use {format_option('channels')} to keep one."
        )
    ids = [name for name in kinds if name in excluded and _is_id_column(name, kinds[name])]
    return ColumnRoles(**roles, channels=tuple(filter_unused(selected)), unassigned=tuple(dict.fromkeys(ids + run_ids)))


def has_column_names(table: Table) -> bool:
    """Return whether the column names come from a header or a known format, and are not generated."""
    return table.has_header or table.is_wisdm


def _detect_open_roles(
    table: Table, constraints: RoleConstraints, candidates: Sequence[str], notes: list[str]
) -> dict[str, tuple[str, ...]]:
    roles = {role: names or () for role, names in constraints.columns.items()}
    for role in (role for role in ROLES if constraints.columns[role] is None):
        # An ignored group or time column still bounds the windows and the test set.
        unavailable = set().union(*roles.values(), () if role in ("group", "time") else constraints.ignored)
        roles[role] = _detect_role(table, role, [name for name in candidates if name not in unavailable], roles)
        if roles[role]:
            notes.append(f"Using {' and '.join(roles[role])} as the {role}; override with {format_option(role)}.")
    return roles


def _is_id_column(name: str, kind: str) -> bool:
    return kind == "text" or (kind == "number" and (name.lower().endswith("id") or matches_keyword(name, "sample")))


def _is_metadata(table: Table, name: str) -> bool:
    """Return whether a numeric column is an id, a counter, a second time column or a second encoding of the label."""
    if is_identifier(name):
        return True
    if matches_keyword(name, *METADATA_KEYWORDS, "t", "ts"):
        return is_discrete(table, name)
    return matches_keyword(name, *(keyword for keyword in TIME_KEYWORDS if len(keyword) > 2))


def _detect_role(table: Table, role: str, names: Sequence[str], roles: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """Return the columns among `names` that have `role`, given the `roles` that are already assigned."""
    match role:
        case "label":
            return () if roles["target"] else _find_label(table, names)
        case "target":
            return () if roles["label"] else _find_target(table, names)
        case "group":
            matches = match_columns(table, names, *GROUP_KEYWORDS, as_labels=True)
            return next(((name,) for name in matches if _is_categorical(table, name)), ())
        case "time":
            return find_time_columns(table, names)
    return _find_sequence_ids(table, names, has_times=bool(roles["time"]))


def _find_label(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    if not has_column_names(table):
        return _find_unnamed_label(table, names)
    for name in match_columns(table, names, *LABEL_KEYWORDS, as_labels=True):
        if matches_keyword(name, "y", "target"):
            if not _is_y_axis(table, name) and _has_few_classes(table, name):
                return (name,)
        elif _is_categorical(table, name):
            return (name,)
    return ()


def _find_unnamed_label(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """Return the first or the last column, if exactly one of the two resembles a label."""
    columns = table.names
    neighbors = {columns[0]: columns[1], columns[-1]: columns[-2]} if len(columns) > 2 else {}
    candidates = [
        name
        for name, neighbor in neighbors.items()
        if name in names and _has_few_classes(table, name) and not _has_few_classes(table, neighbor)
    ]
    text_columns = [name for name in candidates if table.infer_kind(name) == "text"]
    labels = text_columns or [name for name in candidates if not _is_count_channel(table, name, neighbors[name])]
    return tuple(labels) if len(labels) == 1 else ()


def _find_target(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    # In a table of only times and y, y is the signal.
    matches = match_columns(table, names, *(("target", "y") if len(table.names) > 2 else ("target",)))
    return tuple(name for name in matches if table.infer_kind(name) == "number" and not _is_y_axis(table, name))[:1]


def _find_sequence_ids(table: Table, names: Sequence[str], *, has_times: bool) -> tuple[str, ...]:
    ids = []
    for name in match_columns(table, names, *DEVICE_KEYWORDS, *SEQUENCE_KEYWORDS):
        if not is_discrete(table, name):
            continue
        id_count = count_distinct_values(table, name)
        if matches_keyword(name, *DEVICE_KEYWORDS):
            is_id = id_count <= _MAX_DEVICE_COUNT or is_identifier(name)
        else:
            # A column such as "sample" can either identify a sample or number its rows.
            can_be_counter = matches_keyword(name, *COUNTER_KEYWORDS) and not name.lower().endswith("id")
            is_id = has_repeated_rows(table, name) or (has_times and not can_be_counter)
        if is_id and id_count <= max(len(table) / 2, 1):
            ids.append(name)
    return tuple(name for name in table.names if name in ids)


def _is_y_axis(table: Table, name: str) -> bool:
    other_axes = (name.lower().replace("y", "x", 1), "z") if matches_keyword(name, "y") else ()
    return table.infer_kind(name) != "text" and any(map(table.find_column, other_axes))


def _is_categorical(table: Table, name: str) -> bool:
    """Return whether the column is discrete, or has a few codes such as 1.1 and 1.2 that span many rows."""
    max_code_count = min(_MAX_FRACTIONAL_CODE_COUNT, len(table) / 4)
    return is_discrete(table, name) or (
        has_repeated_rows(table, name) and count_distinct_values(table, name) <= max_code_count
    )


def _is_count_channel(table: Table, name: str, neighbor: str) -> bool:
    """Return whether the column is one of a few integer channels, and changes too often to label a recording."""
    is_integer_neighbor = table.infer_kind(neighbor) == "number" and is_discrete(table, neighbor)
    if len(table.names) > _MAX_COUNT_COLUMNS or not is_integer_neighbor:
        return False
    codes = table.to_categorical(name).codes
    return bool(codes.max() >= _MIN_COUNT_VALUES and np.mean(np.diff(codes) != 0) > 0.1)


def _has_few_classes(table: Table, name: str) -> bool:
    kind = table.infer_kind(name)
    if kind in ("time", "empty") or not is_discrete(table, name):
        return False
    return kind == "text" or count_distinct_values(table, name) <= min(_MAX_INTEGER_CLASS_COUNT, max(len(table) / 2, 2))
