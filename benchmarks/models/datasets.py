"""The data sets that the classifiers are scored on, each with its test part."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise.data import Dataset, load_japanese_vowels, read
from gatewise.data.sparsity import mask_random_values

Samples = NDArray[np.float32] | list[NDArray[np.float32]]
"""(samples, time, channels), or a list of (time, channels) if the lengths differ. NaN means missing."""

_ZEROED_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class DataSplit:
    """A training part, with its subjects where they are known, and a test part."""

    name: str
    X_train: Samples
    y_train: NDArray[Any]
    groups_train: NDArray[Any] | None
    X_test: Samples
    y_test: NDArray[Any]


@dataclass(frozen=True)
class DatasetSource:
    """A data set's files, relative to the data directory, and the function that splits them."""

    title: str
    test_part: str
    files: tuple[str, ...]
    split: Callable[..., tuple[Dataset, Dataset]]


def _read_parts(train: Path, test: Path) -> tuple[Dataset, Dataset]:
    return read(train), read(test)


def _read_zeroed_parts(train: Path, test: Path) -> tuple[Dataset, Dataset]:
    train_data, test_data = _read_parts(train, test)
    # One mask over both parts, so that no test window shares its pattern with a training window.
    X = np.nan_to_num(
        mask_random_values(np.concatenate([train_data.X, test_data.X]), _ZEROED_FRACTION, seed=0), copy=False
    )
    return replace(train_data, X=X[: len(train_data)]), replace(test_data, X=X[len(train_data) :])


def _split_by_group(
    select_test_groups: Callable[[NDArray[Any]], NDArray[np.bool_]], path: Path
) -> tuple[Dataset, Dataset]:
    data = read(path)
    test_mask = select_test_groups(np.asarray(data.groups))
    return data.take(~test_mask), data.take(test_mask)


def _make_ts_source(name: str) -> DatasetSource:
    return DatasetSource(name, "official", (f"ts_samples/{name}_TRAIN.ts", f"ts_samples/{name}_TEST.ts"), _read_parts)


_UCI_HAR = ("uci_har/train.npz", "uci_har/test.npz")

DATASETS = {
    "uci_har": DatasetSource("UCI-HAR", "the official subjects", _UCI_HAR, _read_parts),
    "uci_har_zeroed": DatasetSource("UCI-HAR, 20% zeroed", "the official subjects", _UCI_HAR, _read_zeroed_parts),
    "wisdm": DatasetSource(
        "WISDM",
        "subjects whose id divides by 4",
        ("wisdm/windows.npz",),
        partial(_split_by_group, lambda ids: ids % 4 == 0),
    ),
    "sign_language": DatasetSource(
        "Sign language",
        "clips 21 to 29",
        ("sign_language/keypoints.npz",),
        partial(_split_by_group, lambda ids: ids >= 21),
    ),
    "gait": DatasetSource(
        "Gait stand-in",
        "every fourth subject, from the first",
        ("gait_ipol/windows.npz",),
        partial(_split_by_group, lambda ids: np.isin(ids, np.unique(ids)[::4])),
    ),
    "dodger_loop_day": _make_ts_source("DodgerLoopDay"),
    "shake_gesture": _make_ts_source("ShakeGestureWiimoteZ"),
    "japanese_vowels": DatasetSource(
        "Japanese Vowels", "official", (), lambda: (load_japanese_vowels("train"), load_japanese_vowels("test"))
    ),
}


def resolve_data_directory(directory_argument: Path | None = None) -> Path | None:
    """Return `directory_argument`, or else the directory in GATEWISE_DATA."""
    directory = directory_argument or os.environ.get("GATEWISE_DATA")
    return Path(directory).expanduser() if directory else None


def find_missing_files(files: tuple[str, ...], directory: Path | None) -> list[str]:
    """Return the `files` that are not in `directory`."""
    return [file for file in files if directory is None or not (directory / file).is_file()]


def load_split(name: str, directory: Path | None = None) -> DataSplit:
    """Load `DATASETS[name]` from `directory` or GATEWISE_DATA."""
    source, directory = DATASETS[name], resolve_data_directory(directory)
    if missing := find_missing_files(source.files, directory):
        raise FileNotFoundError(f"{source.title} needs {missing[0]}; set GATEWISE_DATA to its directory")
    train, test = source.split(*(Path(directory or "", file) for file in source.files))
    return DataSplit(
        name, _to_float32(train.X), np.asarray(train.y), train.groups, _to_float32(test.X), np.asarray(test.y)
    )


def _to_float32(X: Any) -> Samples:
    return np.asarray(X, np.float32) if isinstance(X, np.ndarray) else [np.asarray(item, np.float32) for item in X]
