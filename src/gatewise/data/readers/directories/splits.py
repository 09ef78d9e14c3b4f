"""Selection of the split to read from a directory that contains a complete published data set."""

import re
from pathlib import Path

from gatewise._utils.formatting import format_name_list
from gatewise.data.readers.formats.idx import get_idx_stem, is_idx_file, is_idx_label_file
from gatewise.data.readers.listing import list_directory
from gatewise.data.tables import get_table_suffixes
from gatewise.exceptions import DataError

_SPLIT_KEYWORDS = {
    "train": {"train", "training"},
    "test": {"test", "testing", "t10k"},
    "validation": {"val", "valid", "validation"},
}
_MAX_DEPTH = 3


def find_split(root: Path, split: str) -> tuple[Path, str] | None:
    """Find the file or directory below `root` that contains the data.

    Args:
        root: The directory.
        split: "train" or "test". The validation split substitutes for a missing test split.

    Returns:
        The path and a note that names it, or None if the files of `root` are the samples.
    """
    directory = root
    for _ in range(_MAX_DEPTH):
        directories, files = list_directory(directory)
        if selection := _select_entry(directories, files, split):
            name, reason = selection
            return directory / name, f"Read {(directory / name).relative_to(root).as_posix()}, {reason}."
        # Unpacking a download often adds a wrapper directory.
        if len(directories) != 1:
            break
        directory /= directories[0]
    return None


def _select_entry(directories: list[str], files: list[str], split: str) -> tuple[str, str] | None:
    # An IDX file and its compressed copy are the same data set.
    idx_files = {get_idx_stem(name): name for name in files if is_idx_file(name) and not is_idx_label_file(name)}
    datasets = list(idx_files.values())
    # Next to class directories, an archive is only a copy of them.
    if len(directories) < 2:
        datasets += [name for name in files if name.lower().endswith((".npz", ".ts"))]
    suffixes = get_table_suffixes()
    candidates = datasets or directories or [name for name in files if Path(name).suffix.lower() in suffixes]
    splits = _group_by_split(candidates)
    # Among other directories or tables, a split keyword can be a class or a sample, as in bus, car, train.
    if "train" in splits and len(splits) > 1 and (datasets or len(candidates) == len(splits)):
        split = split if split in splits else "validation"
        names = splits.pop(split)
        other_names = format_name_list(name for split_names in splits.values() for name in split_names)
        reason = f"the {split} split; to read {other_names} instead, pass its path"
    elif datasets:
        names, reason = datasets, "the only data set in the directory"
    else:
        return None
    if len(names) > 1:
        raise DataError(f"the directory contains several data sets; pass one of {format_name_list(names)}")
    return names[0], reason


def _group_by_split(names: list[str]) -> dict[str, list[str]]:
    words = {name: set(re.split(r"[\W_]+", name.lower())) for name in names}
    splits = {split: [name for name in names if words[name] & keywords] for split, keywords in _SPLIT_KEYWORDS.items()}
    return {split: matches for split, matches in splits.items() if matches}
