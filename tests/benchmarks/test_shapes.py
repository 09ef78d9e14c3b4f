import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.baselines import make_runners
from benchmarks.cells import CELLS
from benchmarks.shapes import MAX_SHAPE, MIN_SHAPE, MODES, SHAPES, ProblemShape, draw_random_shapes
from benchmarks.workload import Workload


def test_listed_shapes_span_full_range():
    assert ProblemShape(*map(min, *SHAPES)) == MIN_SHAPE
    assert ProblemShape(*map(max, *SHAPES)) == MAX_SHAPE


def test_random_shapes_are_seeded_unlisted_and_in_range():
    shapes = draw_random_shapes(50, seed=1)
    assert shapes == draw_random_shapes(50, seed=1) != draw_random_shapes(50, seed=2)
    assert len(set(shapes) - set(SHAPES)) == 50
    assert ProblemShape(*map(min, MIN_SHAPE, *shapes)) == MIN_SHAPE
    assert ProblemShape(*map(max, MAX_SHAPE, *shapes)) == MAX_SHAPE


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("cell", CELLS)
def test_count_multiply_adds_matches_flop_counter(cell, mode):
    workload = Workload.create_random(CELLS[cell], ProblemShape(3, 40, 5, 7), mode)
    (loop,) = make_runners("loop", workload)
    with FlopCounterMode(display=False) as counter, torch.set_grad_enabled(mode == "training"):
        loop.run()
    # The loop skips the gradient of the zero state at the first step.
    assert counter.get_total_flops() / 2 == pytest.approx(
        workload.shape.count_multiply_adds(CELLS[cell].gate_count, mode), 0.01
    )
