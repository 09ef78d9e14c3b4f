"""The options for parsing a table file."""

import codecs
from dataclasses import dataclass
from typing import NoReturn

from gatewise._utils.formatting import format_option
from gatewise.exceptions import ParameterError

NANOSECONDS_PER_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def reject_option(name: str, expected: str, value: object) -> NoReturn:
    """Raise a `ParameterError` which states that option `name` must be `expected` and not `value`."""
    raise ParameterError(f"{format_option(name)} must be {expected}, got {value!r}") from None


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The format of a table file. Each option that is None is inferred from the file.

    Attributes:
        separator: The column separator: one character, "tab" or "space".
        decimal: The decimal mark, "." or ",".
        day_first: Whether 01/02/2024 is 1 February.
        time_format: A `strptime` format for the time column, such as "%y%m%d".
        time_unit: The unit of a numeric time column: "h", "min", "s", "ms", "us" or "ns".
        header: The line of the column names, counted from 1, or 0 for no header.
        sheet: A workbook's sheet, by name or by number from 1.
        encoding: The text encoding, such as "cp1251". UTF-8 and UTF-16 with a byte order mark are detected, and other
            text is decoded as cp1252 with a note. In another code page, names and labels need this option.
    """

    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    time_format: str | None = None
    time_unit: str | None = None
    header: int | None = None
    sheet: str | int | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        separator = SEPARATOR_NAMES.get(self.separator or "", self.separator)
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            reject_option("separator", "one character, 'tab' or 'space'", separator)
        if self.decimal not in (None, ".", ","):
            reject_option("decimal", "'.' or ','", self.decimal)
        if self.time_unit not in (None, *NANOSECONDS_PER_UNIT):
            reject_option("time_unit", f"one of {', '.join(NANOSECONDS_PER_UNIT)}", self.time_unit)
        if self.header is not None and (not isinstance(self.header, int) or self.header < 0):
            reject_option("header", "a line number, or 0 for no header", self.header)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            reject_option("encoding", "a name such as cp1251", self.encoding)
