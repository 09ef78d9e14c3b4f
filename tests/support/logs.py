"""Synthetic sensor logs whose values identify their rows."""

import numpy as np
import pandas as pd

from gatewise.data import read


def make_log(row_count=200, rate=50.0, start=0.0, first=0, **columns):
    """Return a recording whose channel `x` numbers its rows from `first`, which identifies the rows of a window."""
    numbers = first + np.arange(row_count)
    return pd.DataFrame(
        {**columns, "time_s": start + np.arange(row_count) / rate, "x": numbers + 0.5, "y": np.sin(numbers)}
    )


def read_frame(frame, directory, *, name="data.csv", **options):
    frame.to_csv(directory / name, index=False)
    return read(directory / name, **options)


def get_row_numbers(data):
    """Return the `make_log` row numbers in each sample."""
    return [np.floor(sample[:, 0]).astype(int).tolist() for sample in data.X]


def make_runs(starts, length):
    return [list(range(start, start + length)) for start in starts]


def has_note(data, text):
    return any(text in note for note in data.notes)
