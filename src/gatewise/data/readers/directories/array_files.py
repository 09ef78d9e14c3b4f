"""A directory of NumPy files: one file per sample, or one per frame as in MediaPipe's ``sign/clip/frame.npy``."""

import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.limits import check_array_size
from gatewise.data.precision import requires_float64
from gatewise.data.readers.arrays import convert_array, move_channels_last
from gatewise.data.readers.binary import list_npz_arrays, open_npz, read_npy_array
from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.registry import reject_channels_first
from gatewise.exceptions import DataError

_FRAME_NAME = re.compile(r"(?:^|/)(?:.*(?:frame|keypoints?|landmarks?))?[ _-]?(\d+)\.np[yz]$", re.IGNORECASE)
_PROBE_CLIP_COUNT = 32

type _Clip = dict[int, NDArray[Any]]


def read_array_files(root: Path, names: Sequence[str], planner: Planner) -> tuple[Dataset, list[str] | None]:
    """Return the unlabelled samples in `names` and, if the files are frames, the first file of each sample."""
    arrays = _load_arrays(root, names)
    shapes = Counter(array.shape for array in arrays.values() if array.size)
    if not shapes:
        raise DataError("every .npy file is empty")
    [(shape, shape_count)] = shapes.most_common(1)
    are_numbered = 2 * sum(bool(_FRAME_NAME.search(name)) for name in names) > len(names)
    if are_numbered and planner.is_frame(shape, is_in_clip_directory=names[-1].count("/") >= 2):
        reject_channels_first(planner)
        return _join_frames(arrays, shape)
    samples, notes = list(arrays.values()), tuple[str, ...]()
    if shape_count == len(arrays):
        return convert_array(np.stack(samples), planner), None
    if all(sample.ndim == 2 and sample.size for sample in samples):
        samples, notes = move_channels_last(samples, planner)
    [(step_shape, _)] = Counter(sample.shape[1:] for sample in samples if sample.size).most_common(1)
    for (name, array), sample in zip(arrays.items(), samples, strict=True):
        if not sample.size or not sample.ndim or sample.shape[1:] != step_shape:
            raise DataError(
                f"{name} has shape {array.shape}, but most files have {shape}; samples can differ only in length"
            )
    return Dataset(samples, notes=notes), None


def _load_arrays(root: Path, names: Sequence[str]) -> dict[str, NDArray[Any]]:
    arrays, value_count = {}, 0
    for name in names:
        with translate_read_errors(name), open(os.path.join(root, name), "rb") as file:
            arrays[name] = array = _read_npz_sample(file) if name.lower().endswith(".npz") else read_npy_array(file)
            if array.dtype.kind not in "biuf":
                raise DataError(f"the array must contain real numbers, got dtype {array.dtype}")
        check_array_size("the files", [value_count := value_count + array.size])
    return arrays


def _read_npz_sample(file: IO[bytes]) -> NDArray[Any]:
    """Return the only array in the ``.npz`` that has more than one element."""
    arrays: list[NDArray[Any]] = []
    with open_npz(file) as archive:
        for name in (names := list_npz_arrays(archive)):
            # `load_npz_array` would parse each header again, which doubles the time for small files.
            with archive.open(f"{name}.npy") as member:
                if len(arrays) < 2 and (array := read_npy_array(member)).size > 1:
                    arrays.append(array)
    if len(arrays) != 1:
        raise DataError(
            f"an .npz in a directory must contain one sample as one array, but this contains "
            f"{format_name_list(names) or 'none'}; pass the file itself if it is a complete data set"
        )
    return arrays[0]


def _join_frames(arrays: dict[str, NDArray[Any]], shape: tuple[int, ...]) -> tuple[Dataset, list[str]]:
    clips_by_directory: dict[str, _Clip] = {}
    first_frames, unnumbered = [], []
    for name, array in arrays.items():
        if not (match := _FRAME_NAME.search(name)):
            unnumbered.append(name)
            continue
        if not (clip := clips_by_directory.setdefault(name.rpartition("/")[0], {})):
            first_frames.append(name)
        if int(match[1]) in clip:
            raise DataError(f"{name} repeats the number of another frame; put each clip in a separate directory")
        if array.size and array.shape != shape:
            raise DataError(f"{name} has shape {array.shape}, but most frames have {shape}")
        clip[int(match[1])] = array
    clips, channel_count = _map_frames_to_steps(list(clips_by_directory.values())), math.prod(shape)
    step_count = sum(max(clip) + 1 for clip in clips)
    check_array_size("the clips", (step_count, *shape))
    probes = (_stack_frames(clip, channel_count, np.float64) for clip in clips[:: len(clips) // _PROBE_CLIP_COUNT + 1])
    dtype = np.float64 if any(map(requires_float64, probes)) else np.float32
    notes = [
        "Read each file as a frame, and its directory as a sample; "
        f"set {format_option('layout', 'wide')} to read each file as a sample."
    ]
    if missing_count := step_count - sum(bool(frame.size) for clip in clips for frame in clip.values()):
        notes.append(f"Filled {format_count(missing_count, 'absent or empty frame')} with missing values.")
    if unnumbered:
        notes.append(
            f"Skipped {format_count(len(unnumbered), 'file')} with no frame number: {format_name_list(unnumbered)}."
        )
    return Dataset([_stack_frames(clip, channel_count, dtype) for clip in clips], notes=tuple(notes)), first_frames


def _map_frames_to_steps(clips: list[_Clip]) -> list[_Clip]:
    """Key each frame by its step index. A skipped frame number keeps its step, so that the time axis stays uniform."""
    numbers = [sorted(clip) for clip in clips]
    stride = math.gcd(*{after - before for row in numbers for before, after in pairwise(row)}) or 1
    # If most numbers are skipped, they are timestamps and not frame indices.
    are_indices = sum((row[-1] - row[0]) // stride + 1 for row in numbers) <= 2 * sum(map(len, clips))
    return [
        {(number - row[0]) // stride if are_indices else index: clip[number] for index, number in enumerate(row)}
        for clip, row in zip(clips, numbers, strict=True)
    ]


def _stack_frames(clip: _Clip, channel_count: int, dtype: DTypeLike) -> NDArray[Any]:
    sample = np.full((max(clip) + 1, channel_count), np.nan, dtype)
    # A value that overflows becomes infinite, and preprocessing reports its position.
    with np.errstate(over="ignore"):
        for step, frame in clip.items():
            if frame.size:
                sample[step] = frame.reshape(-1)
    return sample
