"""Writing output files: atomically, never over an input, and as CSV that is safe to open in a spreadsheet."""

import csv
import errno
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from gatewise.exceptions import ParameterError

StrPath = str | os.PathLike[str]

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@].", re.DOTALL)  # A spreadsheet already reads a single sign as text.
_SIGNED_NUMBER = re.compile(r"\s*[+-](\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)


def write_atomically(path: StrPath, content: bytes) -> None:
    """Write a file so that it holds either all of `content` or its previous content.

    As with `open`, symbolic links are followed, a new file's permissions follow the umask, and an existing file keeps
    its permissions.

    Args:
        path: The file to write. A pipe or a device is written directly.
        content: The complete content.

    Raises:
        OSError: If the write fails. Its `filename` is `path`, not the temporary file.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        Path(path).write_bytes(content)
        return
    target = Path(os.path.realpath(path))
    temporary_path = target.with_name(f".gatewise-{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                if not os.access(target, os.W_OK):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
                shutil.copymode(target, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        if os.path.exists(temporary_path):
            temporary_path.unlink()


def check_output(output: StrPath, *inputs: StrPath | None) -> None:
    """Validate an output path before the work that produces its content starts.

    Args:
        output: The file that will be written.
        *inputs: Files and directories to protect. They are compared by identity, so links are detected.

    Raises:
        ParameterError: If `output` is not writable, has the suffix of a binary table format, or is one of `inputs` or
            a file in an input directory.
    """
    if os.path.isdir(output):
        raise ParameterError(f"{output} is a directory; expected a file name")
    for source in inputs if os.path.exists(output) else ():
        if source is not None and _contains_file(Path(source), Path(output)):
            raise ParameterError(f"writing {output} would overwrite the input {source}; choose another output file")
    if Path(output).suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise ParameterError(f"cannot write {output}: tables are written as CSV; use the suffix .csv")
    if not os.path.exists(output):
        directory = Path(os.path.realpath(output)).parent
        if not directory.is_dir():
            raise ParameterError(f"cannot write {output}: there is no directory {directory}")
        if not os.access(directory, os.W_OK):
            raise ParameterError(f"cannot write {output}: the directory {directory} is read-only")
    elif not os.access(output, os.W_OK):
        raise ParameterError(f"cannot write {output}: the file is read-only")


def _contains_file(source: Path, file: Path) -> bool:
    """Return whether `source` is `file`, or is a directory that contains it at any depth."""
    if not source.is_dir():
        return source.exists() and source.samefile(file)
    visited = set()
    for directory, subdirectories, names in os.walk(source, followlinks=True):
        if (real_path := os.path.realpath(directory)) in visited:  # Symbolic links can form a cycle.
            subdirectories.clear()
        elif any(_contains_file(Path(directory, name), file) for name in names):
            return True
        visited.add(real_path)
    return False


def write_csv(path: StrPath, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write the result of `format_csv` to `path` atomically, in UTF-8."""
    text = format_csv(header, rows)
    # Excel decodes UTF-8 only if it starts with a byte order mark.
    write_atomically(path, text.encode("ascii" if text.isascii() else "utf-8-sig"))


def format_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Format a table as CSV, with an apostrophe before any text that a spreadsheet would evaluate as a formula.

    Args:
        header: The column names.
        rows: The cells of each row. None and NaN become empty cells. Numbers are not escaped, even as strings.

    Returns:
        The text, with CRLF line endings.

    Examples:
        >>> format_csv(["label", "value"], [("=1+1", -2.5)]).splitlines()
        ['label,value', "'=1+1,-2.5"]
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_format_cell, header))
    writer.writerows(map(_format_cell, row) for row in rows)
    return buffer.getvalue()


def _format_cell(value: object) -> str:
    text = str(value)
    if value is None or (text == "nan" and not isinstance(value, str)):
        return ""
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
