"""Locating, downloading and loading the data sets of the papers."""

from gatewise.papers.datasets.loading import PaperDataset, load_dataset
from gatewise.papers.datasets.sources import SOURCES

__all__ = ["SOURCES", "PaperDataset", "load_dataset"]
