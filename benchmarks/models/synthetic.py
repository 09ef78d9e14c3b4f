"""Synthetic classification problems, one per common type of series.

Each function generates one sample of class `label`. Class parameters come from separately seeded generators.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

Series = NDArray[np.float64]


def _make_gaussian(step_count: int, centre: float, width: float) -> Series:
    return np.exp(-0.5 * ((np.linspace(0, 1, step_count) - centre) / width) ** 2)


def _generate_smooth_noise(rng: Generator, step_count: int, width: float) -> Series:
    smooth: Series = gaussian_filter1d(rng.normal(size=step_count), width * step_count, mode="wrap")
    return smooth / smooth.std()


def _warp_time(rng: Generator, series: Series, strength: float) -> Series:
    time = np.cumsum(np.exp(strength * _generate_smooth_noise(rng, len(series), 0.1)))
    return np.interp(time / time[-1], np.linspace(0, 1, len(series)), series)


def generate_ramp(rng: Generator, label: int) -> Series:
    """A plateau, a rise or a fall, anywhere in heavy noise."""
    start, length, series = rng.integers(10, 40), rng.integers(30, 85), rng.normal(size=128)
    series[start : start + length] += rng.normal(3.5, 0.7) * np.linspace(*[(1, 1), (0, 1), (1, 0)][label], length)
    return series


def generate_heartbeat(rng: Generator, label: int) -> Series:
    """Five waves, whose sizes and widths differ a little by class and a little more by sample."""
    waves = np.array([[0.2, 0.2, 0.03], [-0.3, 0.38, 0.012], [1.5, 0.42, 0.012], [-0.5, 0.46, 0.015], [0.4, 0.7, 0.05]])
    waves[:, ::2] *= np.exp(0.22 * default_rng(label).normal(size=(5, 2)) + 0.14 * rng.normal(size=(5, 2)))
    shift = rng.normal(0, 0.03)
    series = sum(size * _make_gaussian(140, centre + shift, width) for size, centre, width in waves)
    return _warp_time(rng, series + 0.08 * _generate_smooth_noise(rng, 140, 0.15), 0.1) + rng.normal(0, 0.02, 140)


def generate_spectrum(rng: Generator, label: int) -> Series:
    """Peaks at fixed positions, with differences in height that are tiny beside the peaks."""
    shared_rng = default_rng(0)
    peaks = np.array([_make_gaussian(500, centre, shared_rng.uniform(0.006, 0.05)) for centre in shared_rng.random(24)])
    heights = shared_rng.gamma(1.5, size=24) * (1 + 0.03 * default_rng(label + 1).normal(size=24))
    heights *= 1 + 0.04 * rng.normal(size=24) + 0.08 * rng.normal(size=3) @ shared_rng.normal(size=(3, 24))
    series: Series = heights @ peaks + 0.1 * _generate_smooth_noise(rng, 500, 0.2) + rng.normal(0, 0.004, 500)
    return series


def generate_daily_demand(rng: Generator, label: int) -> Series:
    """Hourly demand, whose evening peak moves with the season."""
    peaks = [(1.0, 0.42, 0.1), (0.5 + 0.12 * label, 0.68, 0.09), (0.6, 0.86 - 0.035 * label, 0.06)]
    series = sum(
        rng.normal(size, 0.12) * _make_gaussian(24, rng.normal(centre, 0.015), width) for size, centre, width in peaks
    )
    return series + rng.normal(0, 0.03, 24)


def generate_gesture(rng: Generator, label: int) -> Series:
    """A smooth movement, made at an uneven pace."""
    path = _generate_smooth_noise(default_rng(0), 300, 0.05) + 0.45 * _generate_smooth_noise(
        default_rng(label + 1), 300, 0.025
    )
    return _warp_time(rng, path + 0.4 * _generate_smooth_noise(rng, 300, 0.03), 0.3) + rng.normal(0, 0.03, 300)


def generate_appliance_load(rng: Generator, label: int) -> Series:
    """A long record of switching, with a duty cycle, a surge and a ripple."""
    period, duty, surge, ripple, noise = default_rng(label).random(5)
    period, time = (40 + 300 * period) * rng.lognormal(0, 0.3), np.arange(1500)
    phase = (time + rng.uniform(0, period)) % period
    is_on = phase < period * np.clip(rng.normal(0.2 + 0.6 * duty, 0.12), 0.05, 0.95)
    power = 1 + 2 * surge * rng.lognormal(0, 0.5) * np.exp(-phase / 5)
    power += 0.1 * rng.random() * np.sin(time * (0.3 + ripple) * rng.lognormal(0, 0.15))
    series: Series = is_on * power + rng.normal(0, 0.01 + 0.05 * noise * rng.lognormal(0, 0.5), 1500)
    return series


def generate_engine_noise(rng: Generator, label: int) -> Series:
    """Noise through two resonances, whose ratio is the class."""
    series, pitch = rng.normal(size=600), rng.uniform(0.2, 0.4)
    for angle in (pitch, pitch * (2 + 0.25 * label)):
        series = lfilter([1], [1, -2 * 0.96 * np.cos(angle), 0.96**2], series)
    return series[100:]


def generate_motif(rng: Generator, label: int) -> Series:
    """One short shape, somewhere in a long walk."""
    series, start = 0.6 * _generate_smooth_noise(rng, 600, 0.02) + rng.normal(0, 0.25, 600), rng.integers(560)
    series[start : start + 40] += 1.3 * np.hanning(40) * _generate_smooth_noise(default_rng(label), 40, 0.04)
    return series


def generate_event_order(rng: Generator, label: int) -> Series:
    """Three events far apart. The class is their order."""
    series = rng.normal(0, 0.45, 200)
    events = [np.ones(14), np.sin(np.arange(14.0)), np.linspace(-1.5, 1.5, 14)]
    order = np.roll([0, 1, 2] if label < 3 else [2, 1, 0], label)
    for index, (start, event) in enumerate(zip(np.sort(rng.integers(158, size=3)), order, strict=True)):
        series[start + 14 * index : start + 14 * (index + 1)] += 1.5 * events[event]
    return series


class SyntheticProblem(NamedTuple):
    """A sample generator, with the sizes of its training set."""

    generate_sample: Callable[[Generator, int], Series]
    class_count: int
    training_sample_count: int

    def generate_samples(self, count: int, seed: int) -> tuple[Series, NDArray[np.int64]]:
        """Return samples of shape `(count, time)`, and their labels, which cycle through the classes."""
        rng, labels = default_rng([seed, count]), np.arange(count) % self.class_count
        return np.array([self.generate_sample(rng, label) for label in labels]), labels


PROBLEMS = {
    "ramps": SyntheticProblem(generate_ramp, 3, 30),
    "beats": SyntheticProblem(generate_heartbeat, 4, 40),
    "spectra": SyntheticProblem(generate_spectrum, 5, 40),
    "days": SyntheticProblem(generate_daily_demand, 2, 60),
    "gestures": SyntheticProblem(generate_gesture, 8, 64),
    "appliances": SyntheticProblem(generate_appliance_load, 10, 100),
    "engines": SyntheticProblem(generate_engine_noise, 2, 200),
    "motifs": SyntheticProblem(generate_motif, 2, 24),
    "orders": SyntheticProblem(generate_event_order, 6, 150),
}
