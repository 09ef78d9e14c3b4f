"""Measures the peak memory and the time of `SSTGRU` and `torch.nn.GRU`, in separate processes. Requires glibc."""

import ctypes
import platform
from collections.abc import Iterable, Iterator, Sequence
from time import perf_counter

from benchmarks.cells import LAYER_BUILDERS, SST_GRU
from benchmarks.fresh_process import call_in_fresh_process
from benchmarks.resident import read_peak_bytes, reset_peak
from benchmarks.results import Row, serialize_timing
from benchmarks.shapes import MODES, Mode, ProblemShape
from benchmarks.workload import Workload
from gatewise._utils.timing import Timing
from gatewise.kernels.backends.cpu import memory

_MAX_CALLS = 5
_MAX_SECONDS = 1.0


def measure_footprints(shapes: Iterable[ProblemShape], names: Sequence[str] = tuple(LAYER_BUILDERS)) -> Iterator[Row]:
    if platform.libc_ver()[0] != "glibc":
        return
    for shape in shapes:
        for mode in MODES:
            layers = {
                name: call_in_fresh_process("forkserver", _measure_footprint, name, shape, mode) for name in names
            }
            yield {"mode": mode, "shape": shape, "layers": layers}


def _measure_footprint(name: str, shape: ProblemShape, mode: Mode) -> Row:
    workload = Workload.create_random(SST_GRU, shape, mode)
    run = workload.make_layer_run(LAYER_BUILDERS[name](shape))
    seconds: list[float] = []
    with workload.make_grad_context():
        run()  # Excludes imports and compilation, which happen once per process at any size.
        memory.release_buffers()
        ctypes.CDLL(None).malloc_trim(0)  # Freed but resident memory would hide the next call's allocations.
        initial_bytes = reset_peak()
        while len(seconds) < _MAX_CALLS and sum(seconds) < _MAX_SECONDS:
            start = perf_counter()
            run()
            seconds.append(perf_counter() - start)
    return {"bytes": read_peak_bytes() - initial_bytes} | serialize_timing(Timing.from_durations(seconds))
