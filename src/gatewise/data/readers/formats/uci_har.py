"""The ``train`` or ``test`` directory of UCI-HAR, as published."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.limits import check_byte_count
from gatewise.data.names import normalize_column_name
from gatewise.data.precision import narrow_precision
from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.listing import list_directory
from gatewise.data.readers.registry import register_reader
from gatewise.exceptions import DataError

_CHANNELS = tuple(f"{signal}_{axis}" for signal in ("body_acc", "body_gyro", "total_acc") for axis in "xyz")
_ACTIVITIES = ("WALKING", "WALKING_UPSTAIRS", "WALKING_DOWNSTAIRS", "SITTING", "STANDING", "LAYING")
_RATE = 50.0


def _is_uci_har(path: Path) -> bool:
    if not path.is_dir():
        return False
    return bool(_find_signal_directory(path)) or any((path / name).is_file() for name in ("X_train.txt", "X_test.txt"))


@register_reader(predicate=_is_uci_har)
def read_uci_har(path: Path, planner: Planner) -> Dataset:
    """Read the windows of the nine raw signals, with their activities and subjects. ``X_*.txt`` is not read."""
    if not (directory := _find_signal_directory(path)):
        raise DataError("there is no directory Inertial Signals, and UCI-HAR's X_*.txt contains features, not signals")
    paths = []
    for channel in _CHANNELS:
        if not (file := _find_file(directory, channel)):
            raise DataError(f"{directory.name} has no file for {channel}")
        paths.append(file)
    check_byte_count("the signals", sum(file.stat().st_size for file in paths))
    channels = [narrow_precision(_load_text(file, np.float64), 1) for file in paths]
    shape = channels[0].shape
    for file, values in zip(paths, channels, strict=True):
        if values.shape != shape:
            raise DataError(f"{file.name} has {values.shape} windows and steps, but {paths[0].name} has {shape}")
    codes, subjects = (_read_column(_find_file(directory.parent, name), shape[0]) for name in ("y", "subject"))
    y = None if codes is None else _decode_activities(codes, directory.resolve().parents[1] / "activity_labels.txt")
    return Dataset(np.stack(channels, axis=-1), y, subjects, channels=_CHANNELS, rate=_RATE)


def _find_signal_directory(directory: Path) -> Path | None:
    candidates = (directory.resolve(), *(directory / name for name in list_directory(directory)[0]))
    return next((path for path in candidates if normalize_column_name(path.name) == "inertialsignals"), None)


def _find_file(directory: Path, prefix: str) -> Path | None:
    return min((path for path in directory.iterdir() if path.name.lower().startswith(f"{prefix}_")), default=None)


def _load_text(path: Path, dtype: DTypeLike) -> NDArray[Any]:
    with translate_read_errors(path.name), warnings.catch_warnings(action="ignore", category=UserWarning):
        check_byte_count("the file", path.stat().st_size)
        values = np.loadtxt(path, dtype, encoding="utf-8-sig", ndmin=2)
        if not values.size:
            raise DataError("the file is empty")
    return values


def _read_column(path: Path | None, window_count: int) -> NDArray[np.int64] | None:
    if path is None:
        return None
    values = _load_text(path, np.int64)
    if values.shape != (window_count, 1):
        raise DataError(f"{path.name} must have a number for each of the {window_count:,} windows, got {values.size:,}")
    return values[:, 0]


def _decode_activities(codes: NDArray[np.int64], names_path: Path) -> NDArray[np.str_]:
    # A copy of the test directory alone has no names file, but must have the classes that a model was trained on.
    rows = _load_text(names_path, str).tolist() if names_path.is_file() else enumerate(_ACTIVITIES, start=1)
    names = {str(code): " ".join(words) for code, *words in rows}
    return np.array([names.get(code, code) for code in map(str, codes)])
