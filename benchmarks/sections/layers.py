"""The time of each layer and its baselines at each shape."""

from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks.baselines import make_runners
from benchmarks.cells import CELLS, MAIN_CELLS
from benchmarks.check import check_runners
from benchmarks.results import GATEWISE, Row, serialize_timing
from benchmarks.shapes import REPRESENTATIVE_SHAPES, SHAPES, Mode, ProblemShape
from benchmarks.workload import BenchmarkRunner, Workload
from gatewise._utils.timing import Timing, time_interleaved

_SECONDS_PER_TURN = 0.02
_FINALIST_MARGIN = 1.5  # A runner within this factor of the fastest in the screening round may still be the fastest.


def measure_section(
    cells: Sequence[str],
    modes: Sequence[Mode],
    shapes: Sequence[ProblemShape],
    baselines: Sequence[str],
    rounds: int,
    device: str = "cpu",
) -> Iterator[Row]:
    """If `shapes` is empty, each cell runs at its default shapes."""
    for name in cells:
        for mode in modes:
            for shape in shapes or (SHAPES if name in MAIN_CELLS else REPRESENTATIVE_SHAPES):
                workload = Workload.create_random(CELLS[name], shape, mode, device)
                runners = [runner for library in (GATEWISE, *baselines) for runner in make_runners(library, workload)]
                check_runners(workload, runners)
                with workload.make_grad_context():
                    timings = _time_runners(runners, rounds)
                yield {
                    "cell": name,
                    "mode": mode,
                    "shape": shape,
                    "multiply_adds": shape.count_multiply_adds(workload.cell.gate_count, mode),
                    "times": _select_best_settings(runners, timings),
                }


def _time_runners(runners: Sequence[BenchmarkRunner], rounds: int) -> dict[str, Timing]:
    """Screen all baselines in one round, then time the layer, torch and the fastest baselines for `rounds`."""
    # `check_runners` has already warmed them up.
    time_runs = partial(time_interleaved, seconds_per_turn=_SECONDS_PER_TURN, warm_up=False)
    screening = time_runs({runner.label: runner.run for runner in runners if runner.name != GATEWISE}, rounds=1)
    threshold = _FINALIST_MARGIN * min((timing.median for timing in screening.values()), default=0)
    finalists = [
        runner
        for runner in runners
        if runner.name in (GATEWISE, "torch") or screening[runner.label].median <= threshold
    ]
    return screening | time_runs({runner.label: runner.run for runner in finalists}, rounds=rounds)


def _select_best_settings(runners: Sequence[BenchmarkRunner], timings: dict[str, Timing]) -> dict[str, Row]:
    best = {}
    for name in dict.fromkeys(runner.name for runner in runners):
        fastest = min((runner for runner in runners if runner.name == name), key=lambda r: timings[r.label].median)
        setting = {"setting": fastest.setting} if fastest.setting else {}
        best[name] = serialize_timing(timings[fastest.label]) | setting
    return best
