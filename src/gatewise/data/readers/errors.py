"""Context managers that attach a location to reading errors."""

import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile

from gatewise.exceptions import DataError, InputError

# What the decompressors and NumPy's header parser raise for corrupt or encrypted content.
_CORRUPTION_ERRORS = (
    BadGzipFile,
    BadZipFile,
    EOFError,
    RuntimeError,
    SyntaxError,
    TokenError,
    lzma.LZMAError,
    zlib.error,
)


@contextmanager
def add_error_context(location: object = "") -> Iterator[None]:
    """Prefix each `InputError` with `location`, such as a path or a line, and convert `OSError` to `DataError`."""
    prefix = f"{location}: " if location else ""
    try:
        yield
    except InputError as error:
        # A `TableError` names its file, which `location` may repeat. Importing that class would load pandas.
        if location and getattr(error, "source_name", None) == Path(str(location)).name:
            error.source_name = ""  # type: ignore[attr-defined]
        # Internal subclasses have other constructors, so the nearest public class is raised.
        public_type = next(base for base in type(error).__mro__ if base.__module__ == InputError.__module__)
        raise public_type(f"{prefix}{error}") from error
    except OSError as error:
        raise DataError(f"{prefix}{error.strerror or error}") from error


@contextmanager
def translate_read_errors(location: object = "") -> Iterator[None]:
    """Like `add_error_context`, but also convert the errors of third-party decoders and parsers to `DataError`."""
    with add_error_context(location):
        try:
            yield
        except _CORRUPTION_ERRORS as error:
            raise DataError(f"the file is truncated or damaged ({error})") from error
        except InputError:
            raise
        except ValueError as error:
            raise DataError(str(error)) from error
