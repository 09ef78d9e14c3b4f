"""Decompression and decoding of text files."""

import gzip
import io
import re
import zlib
from pathlib import Path

from gatewise._utils.formatting import format_option
from gatewise.data.limits import MAX_BYTES, check_byte_count
from gatewise.data.tables.errors import TableError

_MAX_DEFLATE_RATIO = 1032
_PREAMBLE_BYTES = 2**14
# A table has too little text to identify a code page, and chardet accepts no prior. With cp1251 as a candidate it
# decodes "Price (€)" as Cyrillic, and with cp932 or GB18030 "Größe" as CJK, at the confidence of a correct result.
_CANDIDATE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


def read_utf8(path: Path, encoding: str | None = None) -> tuple[bytes, list[str]]:
    """Read a text file, which may be gzipped, and convert it to UTF-8.

    Args:
        path: The file.
        encoding: The file's encoding. By default UTF-8, UTF-16 with a byte order mark, or cp1252.

    Returns:
        The text with LF line endings and no byte order mark, and a note if its letters may be wrong.

    Raises:
        TableError: If the file is damaged, is not text, or is not valid in `encoding`.
        SizeLimitError: If the file exceeds `MAX_BYTES`.
    """
    data, notes = _read_uncompressed(path), []
    # ASCII is valid UTF-8, and decoding would copy a large file twice.
    if encoding:
        try:
            data = data.decode(encoding).encode()
        except (UnicodeError, LookupError) as error:
            raise TableError(
                f"the text is not {encoding}: {error}", f"correct {format_option('encoding')}", path.name
            ) from None
    elif not data.isascii():
        import chardet  # Importing it takes longer than reading a small file.

        result = chardet.detect(data, max_bytes=len(data), include_encodings=_CANDIDATE_ENCODINGS, compat_names=False)
        encoding = result["encoding"] or "cp1252"  # None for non-Unicode text with NUL padding, which is removed below.
        text = data.decode(encoding, "replace")
        if encoding == "cp1252" or "\N{REPLACEMENT CHARACTER}" in text:
            notes.append(
                f"The text was decoded as {encoding}. "
                f"If its letters are wrong, set {format_option('encoding')} to a name such as cp1250, cp1251 or cp932."
            )
        data = text.encode()
    # A logger that loses power leaves NUL bytes at the end of its file.
    data = data.removeprefix(b"\xef\xbb\xbf").rstrip(b"\0\x1a")
    # Some loggers pad the fixed-width fields of their preamble with NUL bytes.
    if b"\0" in data[:_PREAMBLE_BYTES]:
        data = re.sub(rb"(?<=[A-Za-z,; ])\0{2,}(?=[\r\n])", b"", data[:_PREAMBLE_BYTES]) + data[_PREAMBLE_BYTES:]
    if b"\0" in data:
        hint = f"if it is text, set {format_option('encoding')}"
        raise TableError("the file contains NUL bytes, so it is damaged or not text", hint, path.name)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data, notes


def _read_uncompressed(path: Path) -> bytes:
    check_byte_count(path.name, path.stat().st_size)
    data = path.read_bytes()
    if not data.startswith(b"\x1f\x8b"):
        return data
    # The gzip trailer states the size, so most oversized files are rejected before decompression.
    subject = f"{path.name}, unpacked,"
    stated_size = min(int.from_bytes(data[-4:], "little"), _MAX_DEFLATE_RATIO * len(data))
    check_byte_count(subject, stated_size, "split it, or copy it again if it may be incomplete")
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            if (text := file.read(stated_size + 1))[stated_size:]:
                # The stated size wraps at 4 GiB and covers only the last member. Seeking counts without buffering.
                check_byte_count(f"the first part of {subject}", file.seek(MAX_BYTES + 1))
                file.rewind()
                text = file.read()
            return text
    except (OSError, EOFError, zlib.error) as error:
        raise TableError(f"the gzip file is damaged or incomplete: {error}", source_name=path.name) from None
