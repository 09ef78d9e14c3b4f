"""`read`: from a file or directory to a `Dataset`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from gatewise.data.dataset import Dataset
from gatewise.data.schema import Schema
from gatewise.exceptions import ParameterTypeError


def read(path: str | os.PathLike[str], *, like: Schema | None = None, **options: Any) -> Dataset:
    """Read a table, an array file or a directory as samples.

    Options that are not set are inferred from the data, and `Dataset.notes` lists each assumption.

    In a table:

    - Each id must belong to one sample of its subject. A recording without ids is divided at each clock restart, and,
      without subjects, at each change of a text or id column whose values have one long run each.
    - A numeric column that increases by a constant integer per row is dropped as a counter. A level that only
      decreases, such as a battery's, and a flag that changes once from 0 to 1 remain channels. Empty columns are
      dropped only from a single file, because another file of a directory may fill them.
    - Labels and subjects that differ only in case are merged, except single letters and codes with digits.
    - If timestamps are rounded and repeat, the sampling rate is the number of rows divided by the duration.

    In a directory:

    - A sample is a table, an image, an `.npy` of shape `(time,)` or `(time, channels)`, or an `.npz` with one such
      array. Use a directory for arrays of unequal lengths. `window` divides each file separately.
    - Tables are matched by column name. Without class directories, only a label column or a pattern gives labels.
    - `__MACOSX`, `Thumbs.db` and `desktop.ini` are ignored. Files named like `README.txt`, `activity_key.txt` or
      `predictions.csv`, and a minority of `.txt` files among other tables, are skipped with a note.
    - The subject is the number after `subject`, `subj`, `sub`, `user`, `participant`, `person`, `patient`, `signer`,
      `speaker` or `volunteer` in the path. For `walk/ann/1.csv`, set `group="/([^/]+)/"`.
    - With `like`, a keypoint directory can be one clip, a directory of clips, or a directory of classes.
    - To read another split than the default, pass the path of that split.

    In other formats:

    - `channels_first` applies to `.npz`, `.npy` and IDX files and to directories with one array per sample. Of four
      axes, it moves the second to the end. Without it, white noise and values that are smooth along both axes give no
      evidence of the axis order, and are read as `(samples, time, channels)`.
    - The samples of a `.ts` file may differ in length, unless it declares `@equalLength true`. It is unlabelled if it
      declares `@classLabel false` or all labels are `?`.
    - UCI-HAR's channels are `body_acc_x` to `total_acc_z`. Its class names come from `activity_labels.txt`, or are
      the published names if that file is absent.
    - IDX files may have any of the six value types.

    Args:
        path: The file or directory.
        like: The `schema_` of a fitted model. The data is then read with the options of the training data: channels
            are matched by name, other columns are ignored, labels are optional, the sampling rate is checked, and a
            recording is divided into windows of the training samples' length.
        **options: The fields of `ReadOptions`.

    Returns:
        The samples, with their labels, groups and origins.

    Raises:
        DataError: The data is unreadable, malformed, ambiguous or incompatible with `like`. The message names `path`.
        ParameterError: An option is invalid or conflicts with another option.

    Examples:
        >>> import numpy, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     numpy.savez(f"{directory}/walks.npz", X=numpy.zeros((6, 100, 3)), y=[0, 1, 2] * 2)
        ...     read(f"{directory}/walks.npz", channels="0:1", window=50)
        <Dataset: 12 samples of 50 steps, 2 channels, 3 classes>
    """
    # Imported on use, because a model that is given arrays needs none of the reading code.
    from gatewise.data.inference.schema_planner import create_planner
    from gatewise.data.readers.dispatch import read_dataset
    from gatewise.data.readers.errors import add_error_context

    if not isinstance(path, str | os.PathLike):
        raise ParameterTypeError(f"path must be the path of a file or directory, got {type(path).__name__}")
    source = Path(path).expanduser()
    with add_error_context(source):
        return replace(read_dataset(source, create_planner(options, like)), source=source)


def read_for_prediction(path: str | os.PathLike[str], like: Schema, **options: Any) -> Dataset:
    """Call `read`, but keep the unlabelled samples of a partly labelled file. Its labels are then not read."""
    data = read(path, like=like, **options)
    if not data.partly_labelled:
        return data
    return read(path, like=like, **options | {"target" if data.options.target else "label": "none"})
