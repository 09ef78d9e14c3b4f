"""The size limits on input data, and checks that enforce them before memory is allocated."""

import math
from collections.abc import Iterable

from gatewise.exceptions import SizeLimitError

MAX_BYTES = 2 * 2**30
"""The maximum size of a decompressed file, and of each array made from it."""
MAX_CELLS = 250_000_000
"""The maximum number of rows times columns in a table."""
MAX_COLUMNS = 200_000
"""The maximum number of columns in a table. Thirty frames of MediaPipe keypoints in the wide layout have 50,000."""
MAX_FILES = 1_000_000
"""The maximum number of entries in a directory tree of samples."""
MAX_PIXELS = 80_000_000
"""The maximum number of pixels in an image file."""

_DEFAULT_HINT = "split it, or load it in Python and pass the arrays to fit"


def check_byte_count(subject: str, byte_count: int, hint: str = _DEFAULT_HINT) -> None:
    """Check a size against `MAX_BYTES`.

    Args:
        subject: What has the size. The message starts with it.
        byte_count: The size in bytes.
        hint: How to correct the input. The message ends with it.

    Raises:
        SizeLimitError: If `byte_count` exceeds the limit.

    Examples:
        >>> check_byte_count("the sheet", 3 * 2**30, "save it as CSV")
        Traceback (most recent call last):
        gatewise.exceptions.SizeLimitError: the sheet would take 3.0 GiB, over the limit of 2 GiB; save it as CSV
    """
    if byte_count > MAX_BYTES:
        raise SizeLimitError(
            f"{subject} would take {byte_count / 2**30:,.1f} GiB, over the limit of {MAX_BYTES / 2**30:g} GiB; {hint}"
        )


def check_array_size(subject: str, shape: Iterable[int], itemsize: int = 4, hint: str = _DEFAULT_HINT) -> None:
    """Apply `check_byte_count` to an array of `shape` with `itemsize` bytes per element."""
    # A product of NumPy integers could overflow.
    check_byte_count(subject, math.prod(map(int, shape)) * itemsize, hint)


def check_count_limit(subject: str, count: int, limit: int, unit: str, hint: str = _DEFAULT_HINT) -> None:
    """Raise `SizeLimitError` if `count` exceeds `limit`. `unit` is the plural noun of what is counted.

    Examples:
        >>> check_count_limit("the table", 300_000, MAX_COLUMNS, "columns", "split it")
        Traceback (most recent call last):
        gatewise.exceptions.SizeLimitError: the table has 300,000 columns, over the limit of 200,000; split it
    """
    if count > limit:
        raise SizeLimitError(f"{subject} has {count:,} {unit}, over the limit of {limit:,}; {hint}")
