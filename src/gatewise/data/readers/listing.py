"""Directory listing in natural order, without hidden and system files."""

import os
import re
from pathlib import Path

from gatewise.data.limits import MAX_FILES, check_count_limit

_SYSTEM_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_DIGITS = re.compile(r"([0-9]+)")


def list_directory(directory: str | Path) -> tuple[list[str], list[str]]:
    """Return the names of the subdirectories and of the files in `directory`, each in natural order."""
    directories, files = [], []
    with os.scandir(directory) as entries:
        for entry in entries:
            # "~$" starts the lock file of a workbook that is open in Excel.
            if entry.name.startswith((".", "~$")) or entry.name.lower() in _SYSTEM_NAMES:
                continue
            # A broken link is listed, so that it is reported. A pipe is skipped, because reading it would block.
            if entry.is_dir():
                directories.append(entry.name)
            elif entry.is_file() or not os.path.exists(entry):
                files.append(entry.name)
    return sorted(directories, key=_make_natural_key), sorted(files, key=_make_natural_key)


def list_files_recursively(root: Path) -> list[str]:
    """Return the POSIX path, relative to `root`, of each file below it. Follows links, except those to an ancestor."""
    paths: list[str] = []
    pending: list[tuple[str, frozenset[str]]] = [("", frozenset())]
    entry_count = 0
    while pending:
        prefix, ancestors = pending.pop()
        if (real_path := os.path.realpath(root / prefix)) in ancestors:
            continue
        directories, files = list_directory(real_path)
        entry_count += len(directories) + len(files)
        check_count_limit("the partial listing", entry_count, MAX_FILES, "entries", "save the samples as an .npz")
        paths += [prefix + name for name in files]
        pending += [(f"{prefix}{name}/", ancestors | {real_path}) for name in reversed(directories)]
    return paths


def _make_natural_key(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that orders the numbers within names by value.

    >>> sorted(["run10", "Run9", "run1"], key=_make_natural_key)
    ['run1', 'Run9', 'run10']
    """
    return [int(part) if index % 2 else part for index, part in enumerate(_DIGITS.split(name.casefold()))], name
