"""Finding a data set under a path: a directory of data sets, or the data set's own directory, file or archive."""

import gzip
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.formats.idx import is_idx_file, is_idx_label_file
from gatewise.data.readers.listing import list_directory
from gatewise.exceptions import MissingDataError
from gatewise.papers.datasets.archives import ARCHIVE_SUFFIXES, extract_archive
from gatewise.papers.datasets.sources import SOURCES, TEST_LABELS

_MAX_DEPTH = 4
_NESTED_ARCHIVES = {"uci_har": ("UCI*HAR*.zip",)}  # UCI's download contains a second archive.
_IMAGE_DATASETS = ("mnist", "fashion_mnist")


def find_dataset(name: str, path: Path, temporary_directory: Path) -> Path:
    """Return the file or directory to read for the data set `name`. Archives extract into `temporary_directory`."""
    source = SOURCES[name]
    if not path.exists():
        raise MissingDataError(f"no such file or directory: {str(path)!r}; {source.format_hint()}")
    if path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file():
        directory = extract_archive(path, temporary_directory)
    elif path.is_file() and name not in _IMAGE_DATASETS:
        return path
    else:
        directory = path if path.is_dir() else path.parent
    if match := _search_directory(name, directory, temporary_directory):
        return match
    if path.is_dir() and _can_be_renamed_dataset(name, path):
        return path
    raise MissingDataError(f"{path} does not contain {source.title}; {source.format_hint()}")


def _search_directory(name: str, directory: Path, temporary_directory: Path, max_extractions: int = 2) -> Path | None:
    source = SOURCES[name]
    for path in _find_matches(directory, source.patterns):
        if name not in _IMAGE_DATASETS or (is_idx_file(path.name) and _detect_image_dataset(path.parent) == name):
            return path
    downloads = [file_name for file_name in source.checksums if file_name.endswith(ARCHIVE_SUFFIXES)]
    archives = _find_matches(directory, (*_NESTED_ARCHIVES.get(name, ()), *downloads)) if max_extractions else ()
    for archive in archives:
        extracted = extract_archive(archive, temporary_directory)
        return _search_directory(name, extracted, temporary_directory, max_extractions - 1)
    return None


def _find_matches(directory: Path, patterns: tuple[str, ...]) -> Iterator[Path]:
    """Yield matches by pattern, then by depth. A pattern may also match the last components of `directory`."""
    root = directory.absolute()
    paths, level = [root], [root]
    for _ in range(_MAX_DEPTH):
        listings = [(parent, *list_directory(parent)) for parent in level if os.access(parent, os.R_OK | os.X_OK)]
        paths += [parent / entry for parent, directories, files in listings for entry in (*directories, *files)]
        # MP_Data contains thousands of frames and no other data set.
        level = [parent / entry for parent, names, _ in listings for entry in names if parent.name != "MP_Data"]
    return (directory / path.relative_to(root) for pattern in patterns for path in paths if path.match(pattern))


def _can_be_renamed_dataset(name: str, directory: Path) -> bool:
    """Return whether `directory` is not empty and contains no other data set."""
    others = tuple(pattern for other, source in SOURCES.items() if other != name for pattern in source.patterns)
    return name not in _IMAGE_DATASETS and any(list_directory(directory)) and not any(_find_matches(directory, others))


def _detect_image_dataset(directory: Path) -> str:
    """Distinguish MNIST from Fashion-MNIST, whose file names are equal, by the test labels or else by the path."""
    for labels_path in (path for path in directory.glob("t10k*") if is_idx_label_file(path.name)):
        checksum = _hash_decompressed(labels_path)
        for name in _IMAGE_DATASETS:
            if SOURCES[name].checksums[f"{TEST_LABELS}.gz"] == checksum:
                return name
    parts = [part for part in str(directory.absolute()).lower().split(os.sep) if "mnist" in part or "fashion" in part]
    return "fashion_mnist" if parts and "fashion" in parts[-1] else "mnist"


def _hash_decompressed(path: Path) -> str:
    with translate_read_errors(path.name), path.open("rb") as file:
        content = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        return hashlib.file_digest(content, "sha256").hexdigest()
