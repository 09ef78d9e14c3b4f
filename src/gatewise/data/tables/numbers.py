"""The syntax of formatted numbers, such as 1.323,38, 2,091.80, 1'000, 8.30K, -0.56% and $5."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.data.tables.arrays import Cells, match_cells, to_mask, try_cast
from gatewise.data.tables.errors import reject_cells

_MINUS, _EN_DASH, _EM_DASH = "\N{MINUS SIGN}", "\N{EN DASH}", "\N{EM DASH}"
_NULL_WORDS = ("na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing", "<na>", "(null)", "k.a.")
_SPREADSHEET_ERRORS = ("#N/A", "#NV", "#DIV/0!", "#VALUE!", "#WERT!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#ERROR!")
NULL_MARKERS = frozenset(
    {spelling for word in _NULL_WORDS for spelling in (word, word.upper(), word.title())}
    | {"", "NaN", "NaT", "\\N", "?", "-", "--", "---", ".", "..", "...", ":", _EN_DASH, _EM_DASH, *_SPREADSHEET_ERRORS}
)
"""The cells that denote a missing number or time. In a label column they are labels."""
_NULL_ARRAY = pa.array(sorted(NULL_MARKERS))

# These patterns must be valid for both Python's `re` and Arrow's RE2.
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUP_SEPARATORS = f"{_SPACES}'\N{RIGHT SINGLE QUOTATION MARK}"
_CURRENCY = "(?:(?:US|R|C|A|HK)?[$]|[€£¥￥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|CNY|zł|Kč|kr)"
_SIGN = f"[-+{_MINUS}{_EN_DASH}]"
_SUFFIX_EXPONENTS = {"k": 3, "K": 3, "M": 6, "B": 9}


def _make_unsigned_pattern(decimal_mark: str) -> str:
    """Return the pattern of an unsigned number. Groups of two digits are Indian lakhs and crores."""
    # A number has one kind of group separator, so the comma of 4 992,239 is a decimal mark.
    separators = ("," if decimal_mark == "." else ".", _GROUP_SEPARATORS)
    groups = "|".join(f"(?:[{separator}][0-9]{{3}})+" for separator in separators)
    integer = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{groups})|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    return f"(?:(?:{integer})(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+)(?:[eE]{_SIGN}?[0-9]+)?"


def _make_number_pattern(unsigned: str) -> str:
    """Extend the pattern `unsigned` with signs, currencies and suffixes. Accounting writes -5 as (5) or 5-."""
    gap = f"[{_SPACES}]*"
    amount = f"(?:{unsigned})(?:[{''.join(_SUFFIX_EXPONENTS)}]|{gap}%)?(?:{gap}{_CURRENCY})?"
    prefix = f"(?:{_CURRENCY}{gap})?"
    signed = f"(?:{_SIGN}?{prefix}|{prefix}{_SIGN}){amount}"
    return f"{signed}|{prefix}(?:[(]{prefix}{amount}[)]|{amount}-)|{_SIGN}?(?i:inf|infinity)"


_NUMBER_PATTERNS = {mark: _make_number_pattern(_make_unsigned_pattern(mark)) for mark in ".,"}
_ANY_NUMBER = re.compile(_make_number_pattern("|".join(map(_make_unsigned_pattern, ".,"))))


def is_number_text(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    return _ANY_NUMBER.fullmatch(cell) is not None


def replace_null_markers(cells: Cells) -> Cells:
    """Replace each cell that is in `NULL_MARKERS` with null."""
    is_marker = pc.is_in(cells, _NULL_ARRAY)
    return pc.if_else(is_marker, None, cells) if is_marker.true_count else cells


def match_numbers(cells: Cells, decimal_mark: str) -> NDArray[np.bool_]:
    """Return a mask of the cells that are numbers under `decimal_mark`."""
    return match_cells(cells, _NUMBER_PATTERNS[decimal_mark])


def normalize_numbers(cells: Cells, decimal_mark: str) -> Cells:
    """Rewrite numbers as the canonical text that Arrow parses. Editing text keeps 8.30K and long timestamps exact.

    >>> normalize_numbers(pa.array(["1.323,38", "8,30K", "(5 €)", "-0,56%"]), ",").to_pylist()
    ['1323.38', '8.30e3', '-5', '-0.56']
    """
    is_invalid = ~match_numbers(cells, decimal_mark) & to_mask(cells.is_valid())
    if is_invalid.any() and is_number_text(cells[int(is_invalid.argmax())].as_py()):
        hint = f"correct the cell, or set {format_option('decimal')}"
        reject_cells(is_invalid, f"but the decimal mark is {decimal_mark!r}", hint)
    hint = f"correct or empty the cell, or exclude the column with {format_option('ignore')}"
    reject_cells(is_invalid, "which is not a number", hint)

    cells = pc.replace_substring(cells, "," if decimal_mark == "." else ".", "")
    cells = pc.replace_substring(cells, ",", ".") if decimal_mark == "," else cells
    if not np.any(~match_cells(cells, "-?[0-9.]+") & to_mask(cells.is_valid())):
        return cells
    cells = pc.replace_substring_regex(cells, f"{_CURRENCY}|[{_GROUP_SEPARATORS}%)+]", "")
    cells = pc.replace_substring_regex(cells, f"[({_MINUS}{_EN_DASH}]", "-")
    cells = pc.replace_substring_regex(cells, "^(.*)-$", r"-\1")
    for suffix, exponent in _SUFFIX_EXPONENTS.items():
        cells = pc.replace_substring(cells, suffix, f"e{exponent}")
    if try_cast(cells, pa.float64()) is None:
        reject_cells(match_cells(cells, ".*[eE].*e.*"), "which has both an exponent and a suffix", "correct the cell")
    return cells
