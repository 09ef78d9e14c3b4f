"""Validation and extraction of zip and tar archives."""

import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

import pooch

from gatewise.data.limits import check_byte_count
from gatewise.data.readers.errors import translate_read_errors
from gatewise.exceptions import DataError

ARCHIVE_SUFFIXES = (".zip", ".tar.gz", ".tgz", ".tar")


def list_member_sizes(archive: Path, is_zip: bool) -> list[int]:
    """Return the uncompressed size of each member. Call it within `translate_archive_errors`."""
    if is_zip:
        with zipfile.ZipFile(archive) as zip_file:
            return [member.file_size for member in zip_file.infolist()]
    with tarfile.open(archive) as tar_file:
        return [member.size for member in tar_file]


def extract_archive(archive: Path, parent_directory: Path) -> Path:
    """Extract `archive` into a new subdirectory of `parent_directory`, unless it exceeds the size limit."""
    directory, is_zip = Path(mkdtemp(dir=parent_directory)).absolute(), archive.suffix.lower() == ".zip"
    with translate_archive_errors(str(archive)), suppress_pooch_log():
        check_byte_count("its files", sum(list_member_sizes(archive, is_zip)), "extract it manually")
        (pooch.Unzip if is_zip else pooch.Untar)(extract_dir=str(directory))(str(archive), "download", None)
    return directory


@contextmanager
def translate_archive_errors(name: str = "") -> Iterator[None]:
    """Raise `DataError` for a damaged or unsafe archive, with `name` as the prefix of the message."""
    with translate_read_errors(name):
        try:
            yield
        except tarfile.TarError as error:
            reason = str(error).partition(":\n")[0]  # Drops the list of the compression methods that were tried.
            raise DataError(f"cannot extract the archive ({reason})") from error


@contextmanager
def suppress_pooch_log() -> Iterator[None]:
    """Disable pooch's messages, which name temporary files and its own API."""
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled
