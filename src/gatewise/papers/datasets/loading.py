"""Reading each data set in the form that the experiments use."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_name_list
from gatewise._utils.validation import check_choice
from gatewise.data import Dataset, read
from gatewise.data.labels import parse_labels
from gatewise.data.readers.listing import list_directory
from gatewise.exceptions import DataError, InputError
from gatewise.papers.datasets.discovery import find_dataset
from gatewise.papers.datasets.download import download_dataset
from gatewise.papers.datasets.sources import SOURCES

_STAND_IN_DIRECTORY = "gait_ipol"
_STAND_IN_COUNTS = (1939, 228, 843)  # Windows, subjects and windows labelled "older". They identify a renamed copy.


class PaperDataset(NamedTuple):
    """A data set of the papers.

    Attributes:
        data: All samples.
        test_indices: The indices of the official test set, or None if there is none.
        stand_in: Whether the data is a substitute for data that the paper did not publish.
    """

    data: Dataset
    test_indices: NDArray[np.int64] | None = None
    stand_in: bool = False


def load_dataset(name: str, data_path: Path | None) -> PaperDataset:
    """Read a data set of the papers.

    Args:
        name: A key of `SOURCES`.
        data_path: A directory of data sets, or the data set's own directory, file or archive. None downloads it.

    Returns:
        The samples, with the indices of any official test set.

    Raises:
        MissingDataError: If `data_path` does not contain the data set, or is None and the data set is not public.
        DataError: If the download fails or the files are malformed.
    """
    check_choice("name", name, *SOURCES)
    source, notes = SOURCES[name], []
    if data_path is None and None in source.checksums.values():
        notes.append(f"No checksum is known for the download of {source.title}, so it was not verified.")
    data_path = (data_path or download_dataset(name)).expanduser()
    with TemporaryDirectory(prefix="gatewise-") as temporary_directory:
        path = find_dataset(name, data_path, Path(temporary_directory))
        try:
            dataset = _READERS[name](path)
        except InputError as error:
            raise DataError(f"{str(error).rstrip('.')}. For {source.title}, {source.format_hint()}") from error
    data = replace(dataset.data, notes=(*dataset.data.notes, *notes), source=path if path.exists() else data_path)
    return dataset._replace(data=data)


def _read_labelled(path: Path, window: int | None = None, step: int | None = None) -> Dataset:
    data = read(path, window=window, step=step)
    if data.task != "classification":
        raise DataError(f"{data.source} has no class labels")
    return data


def _read_sign_language(path: Path) -> PaperDataset:
    data = _read_labelled(path)
    if data.groups is None and "file" in data.origins:
        data = replace(data, groups=parse_labels(Path(clip).stem for clip in data.origins["file"]))
    return PaperDataset(data)


def _read_gait(path: Path) -> PaperDataset:
    data = _read_labelled(path)
    counts = len(data), len(np.unique(np.asarray(data.groups))), int(np.sum(data.y == "older"))
    if _STAND_IN_DIRECTORY in path.absolute().parts or counts == _STAND_IN_COUNTS:
        # Drops the reader's note on the unused array of ages, from which the classes were derived.
        return PaperDataset(replace(data, notes=()), stand_in=True)
    return PaperDataset(data)


def _read_wisdm(path: Path) -> PaperDataset:
    # A directory of raw files is more likely the 2019 edition, which is a different data set.
    path = path / "windows.npz" if path.is_dir() else path
    return PaperDataset(_read_labelled(path) if path.suffix == ".npz" else _read_labelled(path, window=128, step=64))


def _read_uci_har(path: Path) -> PaperDataset:
    if path.name == "Inertial Signals":
        return _read_official_split(path.parent, path.absolute().parents[1] / "test")
    directory = path if path.is_dir() else path.parent
    return _read_official_split(directory / "train.npz", directory / "test.npz")


def _read_gold(path: Path) -> PaperDataset:
    if path.is_dir():
        if len(files := list_directory(path)[1]) != 1:
            raise DataError(f"{path} contains {format_name_list(files) or 'no file'}; expected exactly one file")
        path /= files[0]
    if (data := read(path)).series is None:
        raise DataError(f"{path} is not a single series of dates and prices")
    return PaperDataset(data)


def _read_images(path: Path) -> PaperDataset:
    test_path = min(path.parent.glob("t10k-images*"), default=path.with_name("t10k-images-idx3-ubyte.gz"))
    return _read_official_split(path, test_path)


def _read_official_split(train_path: Path, test_path: Path) -> PaperDataset:
    """Concatenate the training set and the test set, in that order."""
    train, test = _read_labelled(train_path), _read_labelled(test_path)
    if np.shape(train.X[0]) != np.shape(test.X[0]):
        raise DataError(f"the samples of {train_path} and of {test_path} differ in shape")
    pairs = [(train.X, test.X), (train.y, test.y), (train.groups, test.groups)]
    X, y, groups = (None if a is None or b is None else np.concatenate([a, b]) for a, b in pairs)
    data = Dataset(X, y, groups, channels=train.channels, rate=train.rate, kind=train.kind)
    return PaperDataset(data, np.arange(len(train), len(data)))


_READERS: dict[str, Callable[[Path], PaperDataset]] = {
    "sign_language": _read_sign_language,
    "gait": _read_gait,
    "wisdm": _read_wisdm,
    "uci_har": _read_uci_har,
    "gold": _read_gold,
    "mnist": _read_images,
    "fashion_mnist": _read_images,
}
