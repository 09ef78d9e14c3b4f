"""The time from after ``import torch`` to the first gradient, including imports, tracing and compiling."""

from collections.abc import Iterator
from importlib import import_module
from time import perf_counter

import torch

from benchmarks.fresh_process import call_in_fresh_process
from benchmarks.shapes import ProblemShape

_SHAPE = ProblemShape(64, 128, 9, 64)
_LAYERS = ("gatewise.nn.SSTGRU", "torch.nn.GRU")
_PROCESS_COUNT = 3


def measure_section() -> Iterator[dict[str, object]]:
    # The timed process imports this module, which must therefore not import gatewise.
    from benchmarks.results import serialize_timing
    from gatewise._utils.timing import Timing

    for layer in _LAYERS:
        seconds = [call_in_fresh_process("spawn", _time_first_gradient, layer) for _ in range(_PROCESS_COUNT)]
        yield {"layer": layer, "shape": _SHAPE, "time": serialize_timing(Timing.from_durations(seconds))}


def _time_first_gradient(layer: str) -> float:
    start = perf_counter()
    module, name = layer.rsplit(".", 1)
    model = getattr(import_module(module), name)(_SHAPE.input_size, _SHAPE.hidden_size)
    output, _ = model(torch.randn(_SHAPE.step_count, _SHAPE.batch_size, _SHAPE.input_size))
    output.square().mean().backward()
    return perf_counter() - start
