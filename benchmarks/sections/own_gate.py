"""A user-defined lambda as the gate, compared with the built-in sigmoid."""

from collections.abc import Iterator
from itertools import product

from benchmarks.baselines import make_runners
from benchmarks.cells import GRU, LAMBDA_GRU
from benchmarks.check import check_runners
from benchmarks.results import GATEWISE, Row, serialize_timings
from benchmarks.shapes import MODES, REPRESENTATIVE_SHAPES
from benchmarks.workload import Workload
from gatewise._utils.timing import time_interleaved


def measure_section() -> Iterator[Row]:
    for mode, shape in product(MODES, REPRESENTATIVE_SHAPES):
        runs = {}
        for name, cell in (("built-in", GRU), ("lambda", LAMBDA_GRU)):
            workload = Workload.create_random(cell, shape, mode)
            (layer,) = make_runners(GATEWISE, workload)
            check_runners(workload, [layer])
            runs[name] = layer.run
        with workload.make_grad_context():
            timings = time_interleaved(runs, rounds=8, seconds_per_turn=0.02)
        yield {"mode": mode, "shape": shape, "times": serialize_timings(timings)}
