"""WISDM's raw text format: `subject,activity,timestamp,x,y,z;` with no header."""

import re

import numpy as np
from numpy.typing import NDArray

WISDM_COLUMN_NAMES = ["subject", "activity", "timestamp", "x", "y", "z"]
_ACTIVITIES = "[A-S]|Walking|Jogging|Upstairs|Downstairs|Sitting|Standing"
_RECORD = re.compile(r"\s*\d+, ?[A-Za-z]+, ?[\d.]+(,[^,;]*){3},?;")
_KEY_COLUMNS = re.compile(rf"\d+,({_ACTIVITIES}),(\d{{10,}}|0)")


def has_wisdm_lines(lines: list[str]) -> bool:
    """Return whether most non-blank `lines` are records that end in a semicolon, as in the published files."""
    lines = [line for line in lines if line.strip()]
    return 2 * sum(bool(_RECORD.match(line)) for line in lines) > len(lines)


def has_wisdm_rows(rows: list[list[str]]) -> bool:
    """Return whether most `rows` have WISDM's subjects, activities and timestamps, as a re-saved file does."""
    match_count = sum(
        len(row) == len(WISDM_COLUMN_NAMES) and bool(_KEY_COLUMNS.fullmatch(",".join(row[:3]))) for row in rows
    )
    return 2 * match_count > len(rows)


def infer_wisdm_time_unit(timestamps: NDArray[np.float64]) -> str | None:
    """Return "ns", or None if the steps are far too small for it: the Actitracker edition counts milliseconds."""
    steps = np.abs(np.diff(timestamps[:10_000]))
    return None if (steps > 0).any() and np.median(steps[steps > 0]) < 1e5 else "ns"


def split_wisdm_records(data: bytes) -> tuple[bytes, NDArray[np.int64]]:
    """Return `data` as CSV with one record per line, and the original line number of each new line.

    Version 1.1 has lines with two records, and thousands that end in ",;".
    """
    data = data.replace(b";\n", b"\n")
    characters = np.frombuffer(data, np.uint8)
    terminators = characters[np.flatnonzero((characters == ord(";")) | (characters == ord("\n")))]
    return data.replace(b";", b"\n"), np.cumsum(np.append(True, terminators == ord("\n")))
