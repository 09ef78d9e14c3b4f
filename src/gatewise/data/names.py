"""Matching of column and channel names, and their selection by name, glob or range."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.exceptions import DataError


def normalize_column_name(name: str) -> str:
    """Casefold `name` and remove its spaces and underscores."""
    return re.sub(r"[\s_]+", "", name.casefold())


def find_name_indices(names: Sequence[str], requested_names: Iterable[str]) -> list[int | None]:
    """Return each requested name's index in `names`, or None. An exact match is preferred to a normalized one."""
    exact = {name: index for index, name in enumerate(names)}
    normalized = {normalize_column_name(name): index for name, index in reversed(exact.items())}
    return [exact.get(name, normalized.get(normalize_column_name(name))) for name in requested_names]


def select_names(names: Sequence[str], patterns: Sequence[str], option: str, *, must_match: bool = True) -> list[str]:
    """Select names by patterns.

    Args:
        names: The available names.
        patterns: Names, globs, or inclusive ranges of names or indices.
        option: The keyword of the option that holds `patterns`, for the error message.
        must_match: Whether a pattern that matches nothing raises `DataError`.

    Returns:
        The distinct matches, in the order of `patterns`.

    Examples:
        >>> select_names(["ax", "ay", "az", "gx", "gy"], ["G*", "ax:ay"], "channels")
        ['gx', 'gy', 'ax', 'ay']
    """
    selected: list[str] = []
    for pattern, index in zip(patterns, find_name_indices(names, patterns), strict=True):
        matches = [names[index]] if index is not None else _match_range(names, pattern) or _match_glob(names, pattern)
        if must_match and not matches:
            raise DataError(f"{format_option(option)}: nothing matches {pattern!r} among {format_name_list(names)}")
        selected += matches
    return list(dict.fromkeys(selected))


def _match_glob(names: Sequence[str], pattern: str) -> list[str]:
    return [name for name in names if fnmatchcase(name.casefold(), pattern.casefold())]


def _match_range(names: Sequence[str], pattern: str) -> list[str]:
    # A name may contain a colon or a hyphen, so each one is tried as the range delimiter.
    bounds = [(pattern[: match.start()], pattern[match.end() :]) for match in re.finditer(r":|\.\.|-", pattern)]
    for first, last in [*bounds, (pattern, pattern)] if names else []:
        start = _resolve_bound(names, first.strip() or names[0])
        stop = _resolve_bound(names, last.strip() or names[-1])
        if start is not None and stop is not None:
            return list(names[min(start, stop) : max(start, stop) + 1])
    return []


def _resolve_bound(names: Sequence[str], bound: str) -> int | None:
    [index] = find_name_indices(names, [bound])
    return int(bound) if index is None and bound.isdecimal() and int(bound) < len(names) else index
