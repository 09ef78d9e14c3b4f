"""Unbiased timing of alternative implementations of one operation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import quantiles
from time import perf_counter, process_time, sleep
from typing import Self

from gatewise._utils.validation import check_count
from gatewise.exceptions import ParameterError

_POLL_SECONDS = 0.015  # Several ticks of the clock that counts the CPU time of other threads.
_MAX_POLL_COUNT = 20  # Some threads are never idle, such as that of a progress bar.
_MAX_IDLE_CPU_FRACTION = 0.5
_WARM_UP_FRACTION = 0.25
_LONG_CALL_SECONDS = 0.05  # In a call this long, waking threads and refilling caches is negligible.


@dataclass(frozen=True)
class Timing:
    """The duration of a call.

    Attributes:
        median: The median, in seconds.
        spread: The interquartile range divided by the median, or 0 for a single call.
    """

    median: float
    spread: float

    @classmethod
    def from_durations(cls, seconds: Sequence[float]) -> Self:
        """Summarize the durations of single calls.

        Examples:
            >>> Timing.from_durations([1.0, 2.0, 3.0])
            Timing(median=2.0, spread=0.5)
        """
        if len(seconds) == 1:
            return cls(seconds[0], 0.0)
        lower, median, upper = quantiles(seconds, method="inclusive")
        return cls(median, (upper - lower) / median if median else 0.0)


def time_interleaved(
    functions: Mapping[str, Callable[[], object]],
    *,
    rounds: int = 5,
    seconds_per_turn: float = 0.05,
    warm_up: bool = True,
) -> dict[str, Timing]:
    """Time `functions` in round-robin order, so that a drift in the machine's speed affects them equally.

    Args:
        functions: The functions to time, by name.
        rounds: The number of turns of each function.
        seconds_per_turn: The minimum duration of a turn. A turn has at least one call.
        warm_up: Whether to call each function once before timing.

    Returns:
        The timing of each function, by name.

    Raises:
        ParameterError: If `rounds` is less than 1, or `seconds_per_turn` is negative.
    """
    check_count("rounds", rounds)
    if seconds_per_turn < 0:
        raise ParameterError(f"seconds_per_turn must not be negative, got {seconds_per_turn}")
    if warm_up:
        for function in functions.values():
            function()
    durations: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            durations[name] += _time_turn(function, seconds_per_turn)
    return {name: Timing.from_durations(seconds) for name, seconds in durations.items()}


def _time_turn(function: Callable[[], object], seconds: float) -> list[float]:
    _wait_until_idle()
    warm_up_durations = _time_calls(function, _WARM_UP_FRACTION * seconds)
    if warm_up_durations[-1] >= max(seconds, _LONG_CALL_SECONDS):
        return warm_up_durations[-1:]
    return _time_calls(function, seconds)


def _time_calls(function: Callable[[], object], seconds: float) -> list[float]:
    """Call `function` until `seconds` have passed, and at least once. Return the duration of each call."""
    durations = []
    deadline = perf_counter() + seconds
    while True:
        start = perf_counter()
        function()
        end = perf_counter()
        durations.append(end - start)
        if end >= deadline:
            return durations


def _wait_until_idle() -> None:
    """Wait for thread pools to stop spinning, since they would take CPU time from the next function."""
    for _ in range(_MAX_POLL_COUNT):
        start = process_time()
        sleep(_POLL_SECONDS)
        if process_time() - start < _MAX_IDLE_CPU_FRACTION * _POLL_SECONDS:
            return
