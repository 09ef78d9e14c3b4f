"""Loading of binary arrays, without pickle, and with the size in the header checked before allocation."""

import io
import math
from functools import lru_cache
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from gatewise.data.limits import check_array_size
from gatewise.exceptions import DataError

_CHUNK_BYTES = 2**22
_MAX_HEADER_BYTES = 2**16

type _Header = tuple[tuple[int, ...], bool, np.dtype[Any]]


def open_npz(file: IO[bytes]) -> ZipFile:
    """Open an ``.npz`` file and check its central directory. Use it within `translate_read_errors`."""
    if not file.seekable():
        raise DataError("an .npz cannot be read from a pipe; save it to a file first")
    if file.read(2) != b"PK":
        raise DataError("not an .npz file; write one with numpy.savez(path, X=X, y=y)")
    try:
        archive = ZipFile(file)
    except (BadZipFile, ValueError) as error:
        raise BadZipFile("its central directory cannot be read") from error
    # The central directory has no checksum. Corruption could rename y, or hide it in a comment, and the samples would
    # appear unlabelled. Opening a member compares its name with its local header.
    for member in archive.infolist():
        archive.open(member).close()
        if b"PK" in member.comment:
            raise BadZipFile("its central directory is corrupt")
    return archive


def list_npz_arrays(archive: ZipFile) -> list[str]:
    """Return the names of the arrays in `archive`."""
    return [member.removesuffix(".npy") for member in archive.namelist() if member.endswith(".npy")]


def load_npz_array(archive: ZipFile, name: str) -> NDArray[Any]:
    """Load the array `name` in native byte order, after checking its header against the limits and the stored size."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        shape, _, dtype = _read_npy_header(file, name)
        _check_size(name, shape, dtype)
        # NumPy ignores trailing bytes, and zipfile verifies the checksum only if it reads all of them.
        if file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise EOFError(f"the size of {name} differs from its header")
    with archive.open(member) as file:  # Seeking can disable the checksum, so the member is opened again.
        return np.asarray(np.load(file, allow_pickle=False), dtype.newbyteorder("="))


def read_npy_array(file: IO[bytes]) -> NDArray[Any]:
    """Read an open ``.npy`` file. Unlike `numpy.load`, this caches headers and supports pipes."""
    shape, is_fortran_order, dtype = _read_npy_header(file, "the array")
    return read_raw_array(file, shape[::-1], dtype).T if is_fortran_order else read_raw_array(file, shape, dtype)


def read_raw_array(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Read the remainder of `file` in native byte order. Raises `EOFError` unless it has exactly that size."""
    _check_size("the array", shape, dtype)
    array = np.empty(shape, dtype)
    buffer = array.reshape(-1).view(np.uint8)
    for start in range(0, len(buffer), _CHUNK_BYTES):
        chunk = buffer[start : start + _CHUNK_BYTES]
        if len(content := file.read(len(chunk))) < len(chunk):
            raise EOFError(f"the array ends after {start + len(content):,} of its {len(buffer):,} bytes")
        chunk[:] = np.frombuffer(content, np.uint8)
    # Reaching the end also makes a decompressor verify its checksum.
    if file.read(1):
        raise EOFError("the array has more data than its header declares")
    return array.astype(dtype.newbyteorder("="), copy=False)


def _check_size(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    check_array_size(name, shape, max(dtype.itemsize, 4))  # Small integers count as the float32 that they become.


def _read_npy_header(file: IO[bytes], name: str) -> _Header:
    magic = file.read(npy.MAGIC_LEN)
    if magic[:-2] != npy.MAGIC_PREFIX:
        raise DataError(f"{name} is not in NumPy's .npy format; write it with numpy.save")
    length = file.read(2 if magic[-2] == 1 else 4)
    header = _parse_npy_header(length, file.read(min(int.from_bytes(length, "little"), _MAX_HEADER_BYTES)))
    if header[2].hasobject:
        raise DataError(
            f"{name} contains Python objects, which are never unpickled because that can run code; "
            "save labels with .astype(str), and pad samples to one length with NaN"
        )
    return header


# The frames of a directory have identical headers, and parsing one takes longer than reading the frame.
@lru_cache(maxsize=256)
def _parse_npy_header(length: bytes, header: bytes) -> _Header:
    parse = npy.read_array_header_1_0 if len(length) == 2 else npy.read_array_header_2_0
    try:
        return parse(io.BytesIO(length + header))
    except (ValueError, TypeError) as error:
        raise EOFError("its header cannot be read") from error
