"""Generated inputs of two sizes, and the models fitted on them. Each is created on first access."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from gatewise import SequenceClassifier, compare  # Imported eagerly, so that no timed call includes the import.


class InputSize(NamedTuple):
    sample_count: int
    step_count: int
    channel_count: int
    class_count: int
    table_row_count: int
    series_row_count: int


SIZES = {"small": InputSize(100, 50, 3, 3, 5_000, 300), "large": InputSize(7_000, 128, 9, 6, 1_000_000, 5_000)}

_SUBJECT_COUNT = 10
_ROWS_PER_LABEL = 250


@dataclass(eq=False)
class BenchmarkInputs:
    """The data of one size, with its files in `directory`."""

    size: InputSize
    directory: Path
    epochs: int | None = None

    @cached_property
    def y(self) -> NDArray[np.int64]:
        return np.arange(self.size.sample_count) % self.size.class_count

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        return np.arange(self.size.sample_count) * _SUBJECT_COUNT // self.size.sample_count

    @cached_property
    def X(self) -> NDArray[np.float32]:
        """Noisy waves, whose frequency encodes the class."""
        rng, (sample_count, step_count, channel_count, *_) = np.random.default_rng(0), self.size
        angles = 0.2 * (1 + self.y[:, None, None]) * np.arange(step_count)[:, None]
        waves = np.sin(angles + rng.uniform(0, 2 * np.pi, (sample_count, 1, channel_count)))
        return (waves + rng.normal(size=waves.shape)).astype(np.float32)

    @cached_property
    def arrays(self) -> Path:
        np.savez(path := self.directory / "samples.npz", X=self.X, y=self.y, groups=self.groups)
        return path

    @cached_property
    def table(self) -> Path:
        """A sensor's log: a subject, a label, a time and six channels."""
        rows = np.arange(self.size.table_row_count)
        labels = np.array(["sit", "walk", "run"])[rows // _ROWS_PER_LABEL % 3]
        columns = {"subject": rows * _SUBJECT_COUNT // len(rows), "label": labels, "time": rows / 50}
        values = np.random.default_rng(0).normal(size=(6, len(rows))).round(5)
        columns |= dict(zip(("ax", "ay", "az", "gx", "gy", "gz"), values, strict=True))
        pyarrow.csv.write_csv(pa.table(columns), path := self.directory / "log.csv")
        return path

    @cached_property
    def prices(self) -> Path:
        days = pd.bdate_range("2000-01-03", periods=self.size.series_row_count)
        closes = 100 * np.exp(0.01 * np.random.default_rng(0).normal(size=len(days)).cumsum())
        pd.DataFrame({"Date": days, "Close": closes}).to_csv(path := self.directory / "prices.csv", index=False)
        return path

    @cached_property
    def model(self) -> Any:
        return SequenceClassifier(epochs=self.epochs or "auto", random_state=0).fit(self.X, self.y)

    @cached_property
    def model_file(self) -> Path:
        self.model.save(path := self.directory / "model.gw")
        return path

    @cached_property
    def causal_model(self) -> Any:
        """A model for speed measurements only, trained for one epoch."""
        return SequenceClassifier(causal=True, epochs=1, random_state=0).fit(self.X, self.y)

    @cached_property
    def stateful_graph(self) -> Path:
        self.causal_model.export_onnx(path := self.directory / "stateful.onnx", stateful=True)
        return path

    @cached_property
    def comparison(self) -> Any:
        """A comparison of one-epoch fits, so that its time is mostly overhead."""
        model = SequenceClassifier(epochs=1)
        return compare(model, self.X, self.y, groups=self.groups, cv=5, n_seeds=1, cache=False, verbose=False)
