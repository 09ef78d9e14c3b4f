"""Data types, file reading and splitting. This package does not import torch."""

from gatewise.data.dataset import Dataset
from gatewise.data.japanese_vowels import load_japanese_vowels
from gatewise.data.labels import as_labels
from gatewise.data.options import ReadOptions
from gatewise.data.reading import read
from gatewise.data.schema import Schema
from gatewise.data.sequences import Sequences, as_sequences
from gatewise.data.splitting import Split, hold_out

__all__ = [
    "Dataset",
    "ReadOptions",
    "Schema",
    "Sequences",
    "Split",
    "as_labels",
    "as_sequences",
    "hold_out",
    "load_japanese_vowels",
    "read",
]
