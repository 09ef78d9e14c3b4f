"""NumPy's ``.npz`` format, with the arrays ``X``, ``y`` and ``groups``."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.labels import as_labels
from gatewise.data.names import find_name_indices
from gatewise.data.readers.arrays import attach_labels_or_targets, convert_array, convert_unlabelled_array
from gatewise.data.readers.binary import list_npz_arrays, load_npz_array, open_npz
from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.registry import register_reader
from gatewise.exceptions import DataError

_GROUP_NAME = "(group|subject|subj|participant|user|person|patient|signer|speaker)s?(_?ids?)?"


@register_reader(".npz", has_fixed_axes=False)
def read_npz(path: Path, planner: Planner) -> Dataset:
    """Read ``X`` and, if present, ``y`` and ``groups``. `label`, `target` and `group` select other arrays."""
    options, notes = planner.options, []
    with translate_read_errors(), path.open("rb") as file, open_npz(file) as archive:
        names = list_npz_arrays(archive)
        # Keras stores x_train, y_train, x_test and y_test in one archive.
        suffixes = ("", f"_{planner.preferred_split}", "_train")
        if (suffix := next((suffix for suffix in suffixes if _match_names(names, [f"X{suffix}"])), None)) is None:
            raise DataError(f"no array named X among {names}; write the file with numpy.savez(path, X=X, y=y)")
        [sample_name] = _match_names(names, [f"X{suffix}"])
        y_names = _select_arrays(names, "target" if options.target else "label", f"y{suffix}", planner)
        group_names = _select_arrays(names, "group", f"groups{suffix}", planner)
        arrays = {name: load_npz_array(archive, name) for name in (sample_name, *y_names, *group_names)}
        X = arrays[sample_name]
        for name in names if X.ndim > 1 and not options.group else ():
            if not group_names and name not in arrays and re.fullmatch(_GROUP_NAME + suffix, name, re.IGNORECASE):
                with suppress(DataError):  # The array does not have one subject per sample.
                    arrays[name], group_names = as_labels(load_npz_array(archive, name), len(X), name), [name]
                    notes.append(f"Using {name} as the group; override with {format_option('group')}.")
    data = convert_array(X, planner) if y_names else convert_unlabelled_array(X, planner)
    if len(y_names) > 1:
        with translate_read_errors(format_name_list(y_names)):
            y = np.column_stack([arrays[name] for name in y_names])
        data = replace(attach_labels_or_targets(data, y), options=options)
    elif y_names:
        data = attach_labels_or_targets(data, arrays[y_names[0]], y_names[0])
    if unread_names := [name for name in names if name not in arrays]:
        notes.append(
            f"Arrays that were not read: {format_name_list(unread_names)}. "
            f"Select one with {format_option('label')}, {format_option('target')} or {format_option('group')}."
        )
    groups = as_labels(arrays[group_names[0]], len(data), group_names[0]) if group_names else None
    return replace(data, groups=groups, notes=(*data.notes, *notes))


def _match_names(names: list[str], requested_names: Sequence[str]) -> list[str]:
    """Return `requested_names` as the archive spells them, or an empty list unless all are present."""
    matches = [names[index] for index in find_name_indices(names, requested_names) if index is not None]
    return matches if len(matches) == len(requested_names) else []


def _select_arrays(names: list[str], option: str, default: str, planner: Planner) -> list[str]:
    value = getattr(planner.options, option) or default
    if value == "none":
        return []
    requested_names = [value] if isinstance(value, str) else value
    # A model's stored option can name a column of the table that it was trained on.
    if (matches := _match_names(names, requested_names)) or not planner.is_strict or value == default:
        return matches or _match_names(names, [default])
    requested = ", ".join(map(repr, requested_names))
    raise DataError(f"{format_option(option)}: no array is named {requested} among {format_name_list(names)}")
