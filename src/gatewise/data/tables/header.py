"""Detection of the header, and of the first data row, among a file's first rows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, takewhile
from typing import NamedTuple

from gatewise._utils.formatting import format_option
from gatewise.data.tables.cells import VALUE_KINDS, classify_cell, classify_column
from gatewise.data.tables.errors import TableError

HEAD_ROW_COUNT = 400
"""The number of rows that are searched for the header."""

_UNIT = re.compile(
    r"[(\[].*[)\]]|units?|-|%|[$€£]|usd|eur|gbp|shares|date|[nuµμm]?s|secs?|min|h|k?hz|m?g|kg|[kcm]?m|m?v|[uµμ]t|°[cf]?"
    r"|deg|rad|dps|bpm|[hk]?pa|k?wh?|\w+/[sh][2²^]*|[ymdhs]{2,4}([-/.: ][ymdhs]{2,4})+",
    re.IGNORECASE,
)
_MIN_TABLE_ROWS = 3
_LABEL_COLUMN_NAMES = {"label", "class", "target", "activity", "id", "name"}


@dataclass(frozen=True)
class TableHeader:
    """The result of `find_header`.

    Attributes:
        data_start: The index of the first data row.
        names: The column names, or None without a header.
        units: The cells of the row of units below the names, if there is one.
        notes: What was dropped or assumed, one sentence each.
    """

    data_start: int
    names: list[str] | None = None
    units: list[str] = field(default_factory=list)
    notes: tuple[str, ...] = ()


def find_header(rows: list[list[str]], header_line: int | None) -> TableHeader:
    """Locate the header and combine its rows into column names.

    Args:
        rows: The file's first rows, with stripped cells.
        header_line: The line of the names, counted from 1; 0 for no header; or None to detect it.

    Examples:
        >>> find_header([["Gold"], [], ["Date", "Close"], ["2024-01-02", "2064.4"]], None).names
        ['Date', 'Close']
    """
    filled_indices = [index for index, row in enumerate(rows) if any(row)]
    if header_line == 0 or not filled_indices:
        return TableHeader(0)
    if header_line is not None and header_line - 1 not in filled_indices:
        raise TableError(
            f"{format_option('header', header_line)} selects a line that is empty or not among the first {len(rows)}"
        )
    if header_line is None and _has_simple_header(rows):
        return TableHeader(1, _combine_header_rows(rows[0], [], []))
    profile = _DataProfile([rows[index] for index in filled_indices if index >= (header_line or 0)])
    start = profile.find_data_start(rows, filled_indices)
    preamble = [index for index in filled_indices if index < start]
    candidates = [header_line - 1] if header_line else _find_candidates(rows, preamble, profile)
    # Data without a header, in which an invalid cell in one of the first rows stopped the search.
    is_data = len(candidates) > 1 and all(profile.is_data_like(rows[index]) for index in candidates)
    if is_data and not profile.count_matches(rows[candidates[0]]).mismatches:
        start, candidates = candidates[0], []
    if not candidates:
        return TableHeader(start, notes=_describe_titles(sum(index < start for index in filled_indices)))

    names_index = rows.index(rows[_select_candidate(rows, candidates, preamble, profile)])
    titles = [index for index in filled_indices if index < names_index]
    later_indices = filled_indices[len(titles) + 1 :]
    subheaders = list(
        takewhile(lambda index: profile.is_header_continuation(rows[index], index < start), later_indices)
    )
    row_above = rows[names_index - 1] if names_index - 1 in titles else []
    names = _combine_header_rows(rows[names_index], [rows[index] for index in subheaders], row_above)
    notes = list(_describe_titles(len(titles)))
    if subheaders:
        notes.append(f"{len(subheaders)} row(s) below the column names were read as part of the header.")
    matches, mismatches = profile.count_matches(rows[names_index])
    if header_line is None and matches > mismatches:
        notes.append(
            f"The numbers in line {names_index + 1} were read as column names; "
            f"if they are data, set {format_option('header', 0)}."
        )
    units = next((rows[index] for index in subheaders if _is_subheader(rows[index])), [])
    return TableHeader(max([names_index, *subheaders]) + 1, names, units, tuple(notes))


def _has_simple_header(rows: list[list[str]]) -> bool:
    """Test for names in the first row above uniform values. It is the fast path for directories of small files."""
    if len(rows) < 10 or len(rows[0]) > 40 or any(classify_cell(cell) != "text" for cell in rows[0]):
        return False
    kinds, *other_kinds = {tuple(map(classify_cell, row)) for row in (*rows[1:8], rows[-1])}
    return not other_kinds and len(kinds) == len(rows[0]) and "number" in kinds


def _describe_titles(title_count: int) -> tuple[str, ...]:
    return (f"Dropped {title_count} title row(s) above the table.",) if title_count else ()


class _MatchCounts(NamedTuple):
    matches: int
    mismatches: int


class _DataProfile:
    """The width and column kinds of the data rows, estimated from the second half of `rows`."""

    def __init__(self, rows: list[list[str]]) -> None:
        value_rows = [row for row in rows if any(classify_cell(cell) in VALUE_KINDS for cell in row[:30])] or rows
        sample = value_rows[len(value_rows) // 2 :: len(value_rows) // 120 + 1] or [[""]]
        self.width = Counter(map(len, sample)).most_common(1)[0][0]
        # The first and last columns of a wide table are representative.
        columns = [index for index in range(self.width) if index < 30 or index >= self.width - 10]
        kinds = {index: classify_column(row[index] for row in sample if index < len(row)) for index in columns}
        self._filled_columns = [index for index, kind in kinds.items() if kind != "empty"]
        self._value_kinds = {index: kind for index, kind in kinds.items() if kind in VALUE_KINDS}
        data_rows = [row[:30] for row in rows if self.count_matches(row).matches]
        self._label_counts = Counter(
            (index, cell) for row in data_rows for index, cell in enumerate(row) if kinds.get(index) == "text" and cell
        )
        self._median_matches = sorted(self.count_matches(row).matches for row in sample)[len(sample) // 2]

    def count_matches(self, row: list[str]) -> _MatchCounts:
        """Count the non-empty cells in number and time columns that have their column's kind, and those that do not."""
        pairs = [(classify_cell(row[index]), kind) for index, kind in self._value_kinds.items() if index < len(row)]
        matches = sum(actual == expected for actual, expected in pairs)
        return _MatchCounts(matches, sum(actual != "empty" for actual, _ in pairs) - matches)

    def find_data_start(self, rows: list[list[str]], filled_indices: list[int]) -> int:
        """Return the index of the first data row. Metadata above a header can match too, but not for five rows."""
        if not self._value_kinds:
            return filled_indices[0] + 1
        rows = [rows[index] for index in filled_indices]
        counts = [self.count_matches(row) for row in rows]
        is_data = [matches > mismatches and 2 * matches >= self._median_matches for matches, mismatches in counts]
        start = next((index for index in range(len(rows)) if all(is_data[index : index + 5])), len(rows) - 1)
        while start and (counts[start - 1].matches > counts[start - 1].mismatches or not counts[start - 1].mismatches):
            start -= 1
        if start and self.can_be_header(rows[start - 1]):
            return filled_indices[start]
        # There are no text names above the values. There may still be a title, and names such as 0, 1, 2 or years.
        while start + 1 < len(rows) and not counts[start].matches and self._is_title(rows[start]):
            start += 1
        first, *others = rows[start : start + 6]
        has_label_name = any(cell.casefold() in _LABEL_COLUMN_NAMES for cell in first[:3] + first[-1:])
        has_numeric_names = self._is_progression(first) and not any(map(self._is_progression, others))
        return filled_indices[start] + bool(counts[start].mismatches or has_label_name or has_numeric_names)

    def can_be_header(self, row: list[str]) -> bool:
        """Return whether `row` is all text, or has a cell for most columns. The first may be an unnamed index."""
        unnamed_count = sum(index >= len(row) or not row[index] for index in self._filled_columns if index)
        is_text = len(row) > 1 and all(classify_cell(cell) == "text" for cell in row) and row[0][0] != "#"
        return is_text or 2 * unnamed_count < max(len(self._filled_columns) - 1, 1)

    def is_data_like(self, row: list[str]) -> bool:
        """Return whether `row` has a matching value or a frequent label, as a data row with an invalid cell does."""
        return bool(self.count_matches(row).matches) or any(self._label_counts[key] > 2 for key in enumerate(row[:30]))

    def is_header_continuation(self, row: list[str], is_above_data: bool) -> bool:
        """Return whether a row below the names holds units, tickers or the index's name, and not invalid data."""
        return not self.count_matches(row).matches and (
            _is_subheader(row) or (is_above_data and not self.is_data_like(row))
        )

    def _is_title(self, row: list[str]) -> bool:
        return sum(map(bool, row)) == 1 or 4 * len(row) < self.width

    def _is_progression(self, row: list[str]) -> bool:
        """Return whether the numbers in `row` increase by a constant step."""
        cells = [row[index] for index in self._value_kinds if index < min(len(row), 30) and row[index]]
        if not all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell) for cell in cells) or len(cells) < 2:
            return False
        steps = {round(float(after) - float(before), 6) for before, after in pairwise(cells)}
        return len(steps) == 1 and min(steps) > 0 and (len(cells) > 3 or (cells[0] == "0" and steps == {1}))


def _find_candidates(rows: list[list[str]], preamble: list[int], profile: _DataProfile) -> list[int]:
    # Many short rows of one length are key-value metadata, and none of them is a header.
    length_counts = Counter(len(rows[index]) for index in preamble if 2 * len(rows[index]) <= profile.width)
    return [
        index
        for index in preamble
        if profile.can_be_header(rows[index]) and length_counts[len(rows[index])] < _MIN_TABLE_ROWS
    ]


def _select_candidate(rows: list[list[str]], candidates: list[int], preamble: list[int], profile: _DataProfile) -> int:
    # A row with another table, such as a summary, between it and the data is the header of that table.
    value_rows = [
        index for index in preamble if sum(classify_cell(cell) in VALUE_KINDS for cell in rows[index][:30]) > 2
    ]
    adjacent = [index for index in candidates if sum(row > index for row in value_rows) < _MIN_TABLE_ROWS]

    def rank_candidate(index: int) -> tuple[bool, bool, int, bool, int]:
        row = rows[index]
        cells = [cell for cell in row[: profile.width] if cell] or ["#"]
        return (
            not profile.is_data_like(row),
            not _is_subheader(row),
            len(set(cells)) + len(cells),
            cells[0][0] != "#",
            index,
        )

    return max(
        candidates if all(profile.is_data_like(rows[index]) for index in adjacent) else adjacent, key=rank_candidate
    )


def _is_subheader(row: list[str]) -> bool:
    """Return whether `row` holds units, or yfinance's tickers."""
    cells = [cell for cell in row if cell]
    return "Ticker" in cells or 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _combine_header_rows(names: list[str], rows_below: list[list[str]], row_above: list[str]) -> list[str]:
    """Qualify repeated `names` with the cells of an adjacent header row, as in "Close AAPL" and "gyro x"."""
    names = [names[0].lstrip("# ") or names[0], *names[1:]]
    counts = Counter(names)
    for row in [*rows_below, row_above]:
        # A merged cell has its text in the first of its columns only.
        cells = row + [""] * (len(names) - len(row))
        groups = list(accumulate(cells, lambda previous, cell: cell or previous, initial=""))[1:]
        if any(counts[name] > 1 for name in names if name) and len(set(groups[1:]) - {""}) > 1:
            is_prefix = row is row_above and "Ticker" not in row
            names = [
                (f"{group} {name}" if is_prefix else f"{name} {group}").strip() if name and counts[name] > 1 else name
                for name, group in zip(names, groups, strict=False)
            ]
    # Below a multi-row header, pandas writes the name of the index in a separate row.
    if rows_below and not any(rows_below[-1][1:]):
        names[0] = rows_below[-1][0]
    return names
