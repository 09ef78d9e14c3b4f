"""Classification of cells as numbers, times, text or missing values, and normalization of their text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

from gatewise.data.names import normalize_column_name
from gatewise.data.tables.dates import is_time_text
from gatewise.data.tables.numbers import NULL_MARKERS, is_number_text

CellKind = Literal["number", "time", "text", "empty"]
VALUE_KINDS = ("number", "time")
_DOTTED_MONTH = re.compile(r"0[1-9]\.[12][0-9]{3}")
_MAX_VALUE_LENGTH = 64


@lru_cache(maxsize=2**14)
def classify_cell(cell: str) -> CellKind:
    """Classify a stripped cell.

    >>> [classify_cell(cell) for cell in ("1.323,38", "Q1 2024", "walk", "#N/A")]
    ['number', 'time', 'text', 'empty']
    """
    if cell in NULL_MARKERS:
        return "empty"
    if len(cell) > _MAX_VALUE_LENGTH:
        return "text"
    if is_number_text(cell) and not _DOTTED_MONTH.fullmatch(cell):
        return "number"
    return "time" if is_time_text(cell) else "text"


def classify_column(cells: Iterable[str]) -> CellKind:
    """Return the majority kind of the non-empty cells, so that one invalid cell does not turn numbers into text."""
    counts = Counter(map(classify_cell, cells))
    kinds: tuple[CellKind, ...] = ("time", "number", "text")
    kind = max(kinds, key=counts.__getitem__)
    return kind if counts[kind] else "empty"


def normalize_text(text: str) -> str:
    """Compose accents, which macOS stores decomposed, and replace the no-break spaces of web pages."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def make_name_key(name: str) -> str:
    """Return the lookup key of a column or sheet name.

    >>> make_name_key("Adj Close") == make_name_key("adj_close")
    True
    """
    return normalize_column_name(normalize_text(name))
