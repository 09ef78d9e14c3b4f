"""Time and memory as functions of the sequence length."""

from collections.abc import Iterator

from benchmarks.footprint import measure_footprints
from benchmarks.results import GATEWISE, Row
from benchmarks.shapes import ProblemShape


def measure_section() -> Iterator[Row]:
    *shorter, longest = (ProblemShape(4, step_count, 8, 32) for step_count in (1_000, 10_000, 100_000))
    yield from measure_footprints(shorter)
    yield from measure_footprints([longest], names=[GATEWISE])  # torch would take up to a minute and gigabytes.
