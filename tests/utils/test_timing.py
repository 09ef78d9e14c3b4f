from itertools import groupby

import pytest

from gatewise._utils import timing
from gatewise._utils.timing import Timing, time_interleaved


class FakeMachine:
    """A clock that only calls and pauses advance, and threads that spin for a while after each call."""

    def __init__(self):
        self.now = self.cpu = self.spinning_until = 0.0
        self.events = []

    def sleep(self, seconds):
        self.cpu += min(seconds, max(0.0, self.spinning_until - self.now))
        self.now += seconds
        self.events.append("pause")

    def make_function(self, name, seconds, *, first_call_cost=0.0, wake_up_cost=0.0, spin_seconds=0.0):
        def advance_clock():
            self.now += seconds + first_call_cost * (name not in self.events)
            self.now += wake_up_cost * (self.events[-1:] == ["pause"])
            self.spinning_until = self.now + spin_seconds
            self.events.append(name)

        return advance_clock


@pytest.fixture
def machine(monkeypatch):
    fake = FakeMachine()
    monkeypatch.setattr(timing, "perf_counter", lambda: fake.now)
    monkeypatch.setattr(timing, "process_time", lambda: fake.cpu)
    monkeypatch.setattr(timing, "sleep", fake.sleep)
    return fake


def test_time_interleaved_alternates_functions_with_pauses(machine):
    timings = time_interleaved(
        {"a": machine.make_function("a", 0.001), "b": machine.make_function("b", 0.004)}, rounds=2
    )
    assert [event for event, _ in groupby(machine.events)] == ["a", "b", *["pause", "a", "pause", "b"] * 2]
    assert {name: result.median for name, result in timings.items()} == pytest.approx({"a": 0.001, "b": 0.004})


def test_time_interleaved_excludes_warm_up_calls(machine):
    run = machine.make_function("a", 0.001, first_call_cost=5.0, wake_up_cost=0.01)
    assert time_interleaved({"a": run}, rounds=1, seconds_per_turn=0)["a"].median == pytest.approx(0.001)


def test_time_interleaved_calls_slow_function_once_per_turn(machine):
    time_interleaved({"a": machine.make_function("a", 1.0)}, rounds=3, warm_up=False)
    assert machine.events.count("a") == 3


def test_time_interleaved_waits_for_spinning_threads(machine):
    still_spinning = []

    def record_spinning():
        still_spinning.append(machine.now < machine.spinning_until)
        machine.now += 1.0

    time_interleaved({"a": machine.make_function("a", 0.001, spin_seconds=0.1), "b": record_spinning}, warm_up=False)
    assert still_spinning == [False] * 5


def test_time_interleaved_stops_waiting_for_busy_threads(machine):
    assert time_interleaved({"a": machine.make_function("a", 0.001, spin_seconds=1e9)}).keys() == {"a"}


def test_timing_is_robust_to_outlier():
    assert Timing.from_durations([4.0, 1.0, 100.0, 2.0, 5.0]) == Timing(median=4.0, spread=0.75)
    assert Timing.from_durations([3.0]) == Timing(median=3.0, spread=0.0)


@pytest.mark.parametrize("setting", [{"rounds": 0}, {"seconds_per_turn": -1.0}])
def test_time_interleaved_rejects_invalid_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        time_interleaved({}, **setting)
