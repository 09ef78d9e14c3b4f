"""Parsing of the column names of a wide table, such as ``t0 ... t127`` or ``x_0, y_0, x_1 ...``."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gatewise.data.names import find_name_indices, normalize_column_name

# The step is the first or the last number in a name: "frame3_x12", "acc1_t3".
_FIRST_NUMBER = re.compile(r"(\D*)(\d+(?:\.\d+)?)(.*)", re.DOTALL)
_LAST_NUMBER = re.compile(r"(.*?)(\d+(?:\.\d+)?)(\D*)", re.DOTALL)
_STEP_PREFIX = re.compile(r"(?:^|[\W_])(t|time|step|frame|lag)[\W_]*$", re.IGNORECASE)
_LAG_PREFIX = re.compile(r"(?:^|[\W_])(t ?-|lag_?|-)$", re.IGNORECASE)
_GENERIC_STEMS = ("", "column", "col", "v", "f", "feature", "att", "value", "s", "sample")


class WideColumnMap(NamedTuple):
    """Numbered columns, interpreted as the time steps of channels.

    Attributes:
        channels: The columns of each channel, from the first step to the last. An unnamed channel has the key "0".
        has_step_prefix: Whether the names mark the numbers as time steps, as ``t0`` does and ``emg0`` does not.
    """

    channels: dict[str, list[str]]
    has_step_prefix: bool = False

    @property
    def columns(self) -> list[str]:
        """All columns, in step-major order."""
        return [name for step in zip(*self.channels.values(), strict=True) for name in step]


def find_wide_columns(names: Sequence[str]) -> WideColumnMap | None:
    """Return the largest subset of `names` in which all channels have the same step numbers, or None.

    Examples:
        >>> find_wide_columns(["x_1", "y_1", "x_0", "y_0", "age"]).channels
        {'x': ['x_0', 'x_1'], 'y': ['y_0', 'y_1']}
    """
    candidates = filter(None, (_parse_names(names, pattern) for pattern in (_LAST_NUMBER, _FIRST_NUMBER)))
    return max(
        candidates, key=lambda item: (len(item.columns), item.has_step_prefix, -len(item.channels)), default=None
    )


def expand_channel_stems(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    """Replace each of `patterns` that names a channel of a wide table with that channel's columns among `names`.

    Examples:
        >>> expand_channel_stems(["y"], ["x_0", "y_0", "x_1", "y_1"])
        ['y_0', 'y_1']
    """
    indices = find_name_indices(names, patterns)
    column_map = find_wide_columns(names) if None in indices else None
    channels = column_map.channels if column_map else {}
    expansions = {normalize_column_name(stem): columns for stem, columns in channels.items() if stem != "0"}
    return [
        name
        for pattern, index in zip(patterns, indices, strict=True)
        for name in (expansions.get(normalize_column_name(pattern), [pattern]) if index is None else [pattern])
    ]


def _parse_names(names: Sequence[str], pattern: re.Pattern[str]) -> WideColumnMap | None:
    columns: dict[str, dict[float, str]] = {}
    has_step_prefix = False
    for name in names:
        if match := pattern.fullmatch(name):
            prefix, number, suffix = match.groups()
            has_step_prefix |= bool(_STEP_PREFIX.search(prefix))
            stem = "_".join(filter(None, (_STEP_PREFIX.sub("", prefix).strip(" _-.(["), suffix.strip(" _-.)]"))))
            columns.setdefault(stem, {})[-float(number) if _LAG_PREFIX.search(prefix) else float(number)] = name
    steps = max(map(sorted, columns.values()), key=len, default=[])
    if len(steps) < 2:
        return None
    channels = {
        stem: [by_step[step] for step in steps] for stem, by_step in columns.items() if sorted(by_step) == steps
    }
    if len(channels) == 1 and normalize_column_name(stem := next(iter(channels))) in _GENERIC_STEMS:
        channels = {"0": channels[stem]}
    return WideColumnMap(channels, has_step_prefix)
