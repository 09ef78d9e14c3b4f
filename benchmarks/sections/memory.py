"""Peak memory compared with `torch.nn.GRU`, at sizes where it is significant."""

from collections.abc import Iterator

from benchmarks.footprint import measure_footprints
from benchmarks.results import Row
from benchmarks.shapes import ProblemShape

_SHAPES = (
    ProblemShape(64, 128, 9, 64),
    ProblemShape(32, 1024, 3, 32),
    ProblemShape(64, 128, 128, 256),
    ProblemShape(32, 30, 1662, 64),
)


def measure_section() -> Iterator[Row]:
    return measure_footprints(_SHAPES)
