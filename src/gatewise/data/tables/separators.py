"""Inference of the column separator."""

import csv

from gatewise.data.tables.cells import VALUE_KINDS, classify_cell

# A character that does not occur in text, used as the separator of a single-column file.
_NO_SEPARATOR = "\x1f"


def infer_separator(lines: list[str]) -> str:
    """Return the separator that splits a file's first `lines` into the most numbers and times.

    Counting cells, as `csv.Sniffer` does, cannot distinguish a decimal comma from a separator.

    >>> infer_separator(["1,5;2,5", "3,5;4,5"]), infer_separator(["1,5,2", "3,5,4"])
    (';', ',')
    """
    lines = [line[:2000].strip("\r\n ") for line in lines if line.strip()]
    sample = lines[len(lines) // 2 :][:12]
    candidates = [separator for separator in "\t;|," if 2 * sum(separator in line for line in sample) >= len(sample)]
    if "," in candidates and lines and _is_single_column(lines):
        candidates.remove(",")
    if len(candidates) == 1 and not any(" " in line for line in sample):
        return candidates[0]
    scores = {separator: _score_separator(sample, separator) for separator in [*candidates, _NO_SEPARATOR]}
    # Spaces also occur inside dates and labels, so their score is penalized.
    scores[" "] = 0.7 * _score_separator(sample, " ")
    return max(scores, key=scores.__getitem__)


def _is_single_column(lines: list[str]) -> bool:
    """Return whether one name heads values only, so that "1,5" is one number."""
    name, *values = lines
    return "," not in name and classify_cell(name) == "text" and all(classify_cell(line) != "text" for line in values)


def _score_separator(lines: list[str], separator: str) -> float:
    """Count the characters in the cells that are numbers or times."""
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
    return sum(len(cell) + 1 for row in rows for cell in row if classify_cell(cell.strip()) in VALUE_KINDS)
