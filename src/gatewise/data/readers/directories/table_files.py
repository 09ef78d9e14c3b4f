"""A directory of tables, in which the class and the subject can each be in the path or in a column."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gatewise._utils.formatting import format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.plan import ColumnRoles, DirectoryFiles
from gatewise.data.inference.planner import Planner
from gatewise.data.inference.schema_table_planner import create_table_planner
from gatewise.data.options import ReadOptions
from gatewise.data.preprocessing.tables import preprocess_tables
from gatewise.data.readers.directories.path_labels import is_path_pattern, parse_paths
from gatewise.data.tables import read_table

_MAX_COMPARED_FILES = 4


def read_table_files(root: Path, names: Sequence[str], planner: Planner) -> Dataset:
    """Read the tables `names` below `root`. Each is one sample, unless it is windowed or has a varying label."""
    options = planner.options
    tables = (read_table(root / name, options, name=name) for name in names)
    first = next(tables)
    values = {option: value for option in ("label", "group") if (value := getattr(options, option))}
    patterns = {
        option: value
        for option, value in values.items()
        if not first.find_column(value) and is_path_pattern(value, names)
    }
    # Each option refers either to the paths or to the columns, and disables the other source.
    path_options = dict.fromkeys(values, "none") | patterns | ({"label": "none"} if options.target else {})
    files, notes = parse_paths(names, replace(planner, options=ReadOptions().updated(path_options)))
    planner = create_table_planner(replace(planner, options=options.updated(dict.fromkeys(patterns, "none"))))
    if files.labels and "label" not in values and (roles := planner.detect_path_label_conflict(first, files)):
        files = _resolve_label_conflict(root, files, roles, planner.options, notes)
    data = preprocess_tables(first, planner.plan_table(first, files), tables)
    return replace(data, options=data.options.updated(patterns), notes=(*notes, *data.notes))


def _resolve_label_conflict(
    root: Path, files: DirectoryFiles, roles: ColumnRoles, options: ReadOptions, notes: list[str]
) -> DirectoryFiles:
    """Use the label column if it varies within a directory. The directories are then groups, if there are no others."""
    directories, [column] = files.labels or [], roles.label
    siblings = [name for name, directory in zip(files.names, directories, strict=True) if directory == directories[0]]
    tables = [
        read_table(root / name, options, name=name)
        for name in siblings[:: math.ceil(len(siblings) / _MAX_COMPARED_FILES)]
    ]
    columns = [table.to_categorical(name) for table in tables if (name := table.find_column(column))]
    has_several_directories = len(set(directories)) > 1
    if has_several_directories and len({label for labels in columns for label in labels.categories}) < 2:
        return files
    if files.groups or roles.group or options.group or not has_several_directories:
        return files._replace(labels=None)
    notes.append(
        f"Using the directories as groups, since {column} varies within them; override with {format_option('group')}."
    )
    return DirectoryFiles(files.names, groups=directories)
