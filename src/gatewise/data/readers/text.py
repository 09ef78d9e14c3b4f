"""Loading of the text formats that are not tables."""

import io
from collections.abc import Iterator
from pathlib import Path

from gatewise.data.inference.planner import Planner


def read_text(path: Path, planner: Planner) -> tuple[bytes, tuple[str, ...]]:
    """Return the content of `path`, decompressed and converted to UTF-8, and the notes on its encoding."""
    # The tables package loads pandas, which the array formats do not need.
    from gatewise.data.tables.text import read_utf8

    text, notes = read_utf8(path, planner.options.encoding)
    return text, tuple(notes)


def iterate_lines(text: bytes, *comment_prefixes: str) -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and the stripped content of each line that is neither empty nor a comment."""
    for line_number, raw_line in enumerate(io.BytesIO(text), start=1):
        if (line := raw_line.decode().strip()) and not line.startswith(comment_prefixes):
            yield line_number, line
