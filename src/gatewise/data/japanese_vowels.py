"""The sample data set that ships with the package. Its credit and licence are in samples/japanese_vowels.md."""

import csv
from importlib.resources import files
from itertools import groupby
from typing import Literal

import numpy as np

from gatewise.data.dataset import Dataset
from gatewise.data.sequences import as_sequences
from gatewise.exceptions import ParameterError

CREDIT = "Japanese Vowels, by Kudo, Toyama and Shimbo (UCI Machine Learning Repository, CC BY 4.0)"
_CHANNELS = tuple(f"c{number}" for number in range(1, 13))


def load_japanese_vowels(split: Literal["train", "test"]) -> Dataset:
    """Load the bundled Japanese Vowels data set.

    Args:
        split: "train" or "test".

    Returns:
        Utterances of 7 to 29 steps and 12 channels, each labelled with one of nine speakers.

    Examples:
        >>> len(load_japanese_vowels("train").y), len(load_japanese_vowels("test").y)
        (270, 370)
    """
    if split not in ("train", "test"):
        raise ParameterError(f"split must be 'train' or 'test', got {split!r}")
    with (files("gatewise.data") / "samples" / "japanese_vowels.csv").open(encoding="utf-8") as file:
        rows = (row for row in csv.DictReader(file) if row["split"] == split)
        utterances = [list(steps) for _, steps in groupby(rows, key=lambda row: row["utterance"])]
    X = [[[float(step[channel]) for channel in _CHANNELS] for step in steps] for steps in utterances]
    speakers = np.array([int(steps[0]["speaker"]) for steps in utterances])
    return Dataset(as_sequences(X), speakers, channels=_CHANNELS)
