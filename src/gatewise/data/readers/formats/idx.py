"""The IDX format of MNIST and related data sets, with or without gzip."""

import gzip
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.readers.arrays import attach_labels_or_targets, convert_array
from gatewise.data.readers.binary import read_raw_array
from gatewise.data.readers.errors import add_error_context, translate_read_errors
from gatewise.data.readers.listing import list_directory
from gatewise.data.readers.registry import register_reader
from gatewise.exceptions import DataError

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_SUFFIX = re.compile(
    r"([-._]idx\d?([-._]u?(byte|short|int|float|double))?|[-._]ubyte|(?<=images|labels))(\.gz)?$", re.IGNORECASE
)


def is_idx_file(name: str) -> bool:
    """Return whether the file name `name` follows an IDX naming convention.

    Examples:
        >>> [is_idx_file(name) for name in ("t10k-images-idx3-ubyte.gz", "train-labels.idx1-ubyte", "prices.csv.gz")]
        [True, True, False]
    """
    return bool(_SUFFIX.search(name))


def is_idx_label_file(name: str) -> bool:
    """Return whether the file name `name` denotes the labels of another IDX file."""
    return is_idx_file(name) and "label" in name.lower()


def get_idx_stem(name: str) -> str:
    """Return the file name `name` in lowercase, without the suffix that gives its type and compression."""
    return _SUFFIX.sub("", name).lower()


@register_reader(predicate=lambda path: is_idx_file(path.name) and not path.is_dir(), has_fixed_axes=False)
def read_idx(path: Path, planner: Planner) -> Dataset:
    """Read a file of images, and the labels of the sibling file whose name has ``labels`` in place of ``images``."""
    X = _read_array(path)
    if X.ndim == 1:
        raise DataError("the file contains labels; pass the file of images, or the directory of both")
    if planner.get_image_flag() is None:
        planner = replace(planner, options=replace(planner.options, images=X.ndim > 2))
    data = convert_array(X, planner)
    stem = get_idx_stem(path.name).replace("image", "label")
    label_names = filter(is_idx_label_file, list_directory(path.parent)[1])
    if not (label_name := next((name for name in label_names if get_idx_stem(name) == stem), None)):
        return replace(data, notes=(*data.notes, "The directory of the images has no matching label file."))
    with add_error_context(label_name):
        labels = _read_array(path.parent / label_name)
        if labels.shape != (len(data),):
            raise DataError(f"expected a label for each of the {len(data):,} samples, got shape {labels.shape}")
        return attach_labels_or_targets(data, labels.astype(np.promote_types(labels.dtype, np.int64)))


def _read_array(path: Path) -> NDArray[Any]:
    with translate_read_errors(), path.open("rb") as raw_file:
        # A browser can decompress a download and keep its name, so the content decides.
        file: Any = gzip.GzipFile(fileobj=raw_file) if raw_file.peek(2).startswith(b"\x1f\x8b") else raw_file
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES or not 1 <= magic[3] <= 4:
            raise DataError("not an IDX file of one to four axes")
        if len(sizes := file.read(4 * magic[3])) < 4 * magic[3]:
            raise EOFError("its header is incomplete")
        return read_raw_array(file, struct.unpack(f">{magic[3]}I", sizes), np.dtype(_DTYPES[magic[2]]))
