"""A directory whose files are the samples, typically with one subdirectory per class."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.labels import parse_labels
from gatewise.data.readers.directories.array_files import read_array_files
from gatewise.data.readers.directories.path_labels import parse_paths
from gatewise.data.readers.directories.table_files import read_table_files
from gatewise.data.readers.formats.image import IMAGE_SUFFIXES
from gatewise.data.readers.image_files import load_images
from gatewise.data.readers.listing import list_files_recursively
from gatewise.data.tables import get_table_suffixes
from gatewise.exceptions import DataError, ParameterError

_FILE_KINDS = {".npy": "arrays", ".npz": "archives"} | dict.fromkeys(IMAGE_SUFFIXES, "images")
_DOCUMENT = re.compile(
    r"(^|/)((readme[^/]*|licen[cs]e|notes?|([^/]*[_ -])?(key|labels|info|description))\.txt|predictions\.csv)$",
    re.IGNORECASE,
)


def read_sample_directory(root: Path, planner: Planner) -> Dataset:
    """Read the images, arrays or tables below `root`, whichever are the most numerous."""
    all_names = list_files_recursively(root)
    kind, names = _select_sample_files(all_names, planner)
    if kind == "tables":
        data = read_table_files(root, names, planner)
    elif kind == "images":
        data = _attach_path_labels(load_images(root, names, planner), names, planner)
    else:
        data, first_frames = read_array_files(root, names, planner)
        data = _attach_path_labels(data, first_frames or names, planner, are_frames=bool(first_frames))
        if first_frames:
            clips = [frame.rpartition("/")[0] or root.resolve().name for frame in first_frames]
            data = replace(data, origins={"file": np.array(clips)})
    sample_names = set(names)
    if skipped := [name for name in all_names if name not in sample_names]:
        note = f"Skipped {format_count(len(skipped), 'non-sample file')}: {format_name_list(skipped)}."
        data = replace(data, notes=(*data.notes, note))
    return data


def _select_sample_files(all_names: list[str], planner: Planner) -> tuple[str, list[str]]:
    kinds_by_suffix = dict.fromkeys(get_table_suffixes(), "tables") | _FILE_KINDS
    suffixes = {name: "." + name.lower().removesuffix(".gz").rpartition(".")[2] for name in all_names}
    kinds = {
        name: kind for name in all_names if (kind := kinds_by_suffix.get(suffixes[name])) and not _DOCUMENT.search(name)
    }
    if not (counts := Counter(kinds.values())):
        content = f"; it contains {format_name_list(all_names)}" if all_names else ""
        raise DataError(f"the directory contains no table, NumPy file or image{content}")
    # Images are often stored next to the arrays or tables that were derived from them, and annotations next to images.
    is_image = planner.get_image_flag()
    kind = max(
        counts, key=lambda kind: ((kind == "images") == is_image, counts[kind], kind == "arrays", kind == "images")
    )
    names = [name for name in kinds if kinds[name] == kind]
    # A minority of .txt files among other tables is documentation.
    if 2 * len(non_text_names := [name for name in names if not name.lower().endswith(".txt")]) > len(names):
        names = non_text_names
    # A minority of files next to the class directories has no class: an index or a cover image, for example.
    nested_names = [name for name in names if "/" in name]
    return kind, nested_names if 2 * len(nested_names) >= len(names) else [name for name in names if "/" not in name]


def _attach_path_labels(data: Dataset, names: list[str], planner: Planner, *, are_frames: bool = False) -> Dataset:
    files, notes = parse_paths(names, planner, are_frames=are_frames)
    if planner.options.target and planner.is_strict:
        raise ParameterError(f"these files have no {format_option('target')}; save an .npz with the targets as y")
    return replace(
        data,
        y=parse_labels(files.labels) if files.labels and not planner.options.target else None,
        groups=parse_labels(files.groups) if files.groups else None,
        origins={"file": np.array(names)},
        notes=(*data.notes, *notes),
    )
