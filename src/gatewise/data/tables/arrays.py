"""Operations on Arrow arrays that the converters share."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Cells = Any
"""One column as an Arrow array. Arrow ships no type hints."""

_SAMPLE_SIZE = 200


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type))


def to_mask(booleans: Cells) -> NDArray[np.bool_]:
    """Convert Arrow booleans to a NumPy mask, in which null is False."""
    return np.asarray(booleans.fill_null(False) if booleans.null_count else booleans)


def match_cells(cells: Cells, pattern: str) -> NDArray[np.bool_]:
    """Return a mask of the cells that fully match the regular expression `pattern`."""
    return to_mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def is_filled(cells: Cells) -> NDArray[np.bool_]:
    """Return a mask of the cells that are neither null nor an empty string."""
    return np.asarray(pc.binary_length(cells)) > 0 if is_text(cells) else to_mask(cells.is_valid())


def sample_cells(cells: Cells, count: int = _SAMPLE_SIZE) -> Cells:
    """Return at most `count` evenly spaced cells, including the first and the last."""
    return cells if len(cells) <= count else cells.take(np.arange(count) * (len(cells) - 1) // (count - 1))


def encode_cells(cells: Cells) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct values in order of first appearance, and each row's index among them (-1 for null)."""
    encoded = cells.dictionary_encode()
    return encoded.dictionary.to_pylist(), np.asarray(encoded.indices.fill_null(-1))


def try_cast(cells: Cells, data_type: Any) -> Cells | None:
    """Cast `cells` to the Arrow `data_type`, or return None if any cell does not parse."""
    try:
        # Arrow continues after a failure and formats a message for each, which is slow. A sample usually fails first.
        if len(cells) > 10 * _SAMPLE_SIZE:
            sample_cells(cells).cast(data_type)
        return cells.cast(data_type)
    except pa.ArrowInvalid:
        return None


def is_supported_type(data_type: pa.DataType) -> bool:
    """Return whether a column of `data_type` holds scalars that convert to numbers, labels or times."""
    return not (
        isinstance(data_type, pa.BaseExtensionType) or pa.types.is_nested(data_type) or "binary" in str(data_type)
    )


def normalize_column(column: Cells) -> Cells:
    """Convert a chunked column to one array of numbers, times or stripped text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_boolean(column.type):
        column = pc.if_else(column, "True", "False")
    if "string" in str(column.type) or pa.types.is_null(column.type):
        column = pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    return column.combine_chunks()
