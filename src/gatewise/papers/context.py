"""The settings of a protocol run, and the record of each limit that reduced it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from gatewise.data import Dataset
from gatewise.papers.datasets import PaperDataset, load_dataset

LimitName = Literal["epochs", "samples", "width", "length", "seeds", "folds"]
ProtocolLimits = dict[LimitName, int]
"""Upper bounds on a protocol: "width" is in units per layer, and "length" in steps per sample. An absent key leaves the
protocol's own size. Only "seeds" can also raise it."""
_UNITS = {"width": "units in the widest layer", "length": "steps"}


@dataclass(frozen=True)
class ProtocolContext:
    """The settings of one protocol run. A protocol passes every size through it, so every reduction is reported.

    Attributes:
        data_path: The location of the data, or None to download it.
        limits: Upper bounds on the size of the protocol.
        seed: The base random seed.
        device: The training device.
        n_jobs: The number of parallel fits.
        cache: The cache directory for finished fits, True for the default directory, or False for none.
        verbose: Whether to show progress.
        sparse_samples: Whether the SST paper's sparsity masks whole samples instead of single values.
        notes: Notes from loading the data, and on side effects of a limit.

    Examples:
        >>> context = ProtocolContext(limits={"epochs": 5, "width": 100})
        >>> context.apply_limit("epochs", 50), context.get_widths(64, 32), context.reduced
        (5, (64, 32), '5 of 50 epochs')
    """

    data_path: Path | None = None
    limits: ProtocolLimits = field(default_factory=dict)
    seed: int = 0
    device: str = "cpu"
    n_jobs: int = 1
    cache: bool | Path = True
    verbose: bool = False
    sparse_samples: bool = False
    notes: list[str] = field(default_factory=list, init=False, repr=False, compare=False)
    _reductions: dict[str, tuple[int, int]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def reduced(self) -> str | None:
        """A description of the limits that have taken effect so far, or None if none has."""
        parts = (f"{size:,} of {full:,} {_UNITS.get(name, name)}" for name, (size, full) in self._reductions.items())
        return ", ".join(parts) or None

    def load_dataset(self, name: str) -> PaperDataset:
        """Load the data set `name` from `data_path`, and record its notes."""
        dataset = load_dataset(name, self.data_path)
        self.notes.extend(dataset.data.notes)
        return dataset

    def apply_limit(self, name: LimitName, full_size: int) -> int:
        """Return `full_size` bounded by the limit `name`. Only the largest reduced size is recorded."""
        size = min(self.limits.get(name, full_size), full_size)
        if size < full_size and full_size > self._reductions.get(name, (0, 0))[1]:
            self._reductions[name] = size, full_size
        return size

    def get_seed_count(self, default: int, full_count: int | None = None) -> int:
        """Return the number of repeats. Fewer than ``full_count or default`` are recorded as a reduction."""
        self.apply_limit("seeds", full_count or default)
        return self.limits.get("seeds", default)

    def get_widths(self, *full_widths: int) -> tuple[int, ...]:
        """Return the layer widths bounded by the width limit."""
        return tuple(self.apply_limit("width", width) for width in full_widths)

    def reduce_dataset(self, data: Dataset) -> Dataset:
        """Subsample `data` at random to the sample limit, and truncate sequences to the length limit."""
        if (count := self.apply_limit("samples", len(data))) < len(data):
            data = data.take(np.sort(np.random.default_rng(self.seed).permutation(len(data))[:count]))
        if data.kind == "sequences":
            max_length = int(data.lengths.max())
            if (length := self.apply_limit("length", max_length)) < max_length:
                span = np.column_stack([data.span[:, 0], data.span[:, 0] + np.minimum(data.lengths, length)])
                data = replace(data, X=[sample[:length] for sample in data.X], span=span)
        return data
