"""Simulated comparisons with a known effect. ``python -m tests.support.simulation`` prints the rates in the docs.

Each arm is a small linear model on separate channels. All sets of channels are equally informative, so the arms tie
by symmetry, and the folds depend on each other as real ones do: through shared training data, subjects and drift.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import ttest_1samp

from gatewise.comparison.statistics import ScoreMetric
from gatewise.comparison.verdict import Verdict, compute_verdict
from gatewise.data import Dataset
from gatewise.data.splitting import Folds, make_folds, make_series_folds

CHANNEL_COUNT = 4


@dataclass(frozen=True)
class SimulatedStudy:
    """`subject_count` subjects of 50 samples each or, if that is 0, `sample_count` samples in time order."""

    subject_count: int = 0
    sample_count: int = 0
    forecast: bool = False
    arm_count: int = 2
    seed_count: int = 0
    seed_noise: float = 0.25

    def __str__(self) -> str:
        data = f"{self.subject_count} subjects" if self.subject_count else f"{self.sample_count:,} samples in time"
        return (f"{self.sample_count:,} steps, RMSE" if self.forecast else data) + f", {self.arm_count} arms" * (
            self.arm_count > 2
        )

    @property
    def size(self) -> int:
        return self.sample_count or 50 * self.subject_count

    @cached_property
    def folds(self) -> Folds:
        if self.forecast:
            return make_series_folds(self.size)
        groups = np.arange(self.size) // 50 if self.subject_count else None
        data = Dataset(np.zeros((self.size, 1)), np.arange(self.size) % 2, groups)
        return make_folds(data, "auto" if self.subject_count else "time")

    def simulate_scores(self, random: np.random.Generator) -> np.ndarray:
        """Return scores on new data, shape `(arm_count, fold_count, seed_count)`."""
        shape = (self.arm_count, self.size, CHANNEL_COUNT)
        if self.subject_count:  # The signal strength varies by subject and channel.
            strength_noise = random.normal(size=(self.arm_count, self.subject_count, CHANNEL_COUNT)).repeat(50, axis=1)
        else:  # The signal strength drifts, with a correlation time of about 50 samples.
            strength_noise = lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], random.normal(size=shape), axis=1)
        y = random.normal(size=self.size) if self.forecast else np.arange(self.size) % 2 * 2.0 - 1
        # Most of the noise is common to the arms, so their errors are correlated.
        noise = random.normal(size=shape[1:]) + 0.3 * random.normal(size=shape)
        X = (0.6 + 0.1 * strength_noise) * y[:, None] + noise
        scores = []
        for train, test in self.folds:
            weights = (y[train] @ X[:, train] / len(train))[..., None]
            weight_noise = random.normal(
                size=(self.arm_count, CHANNEL_COUNT, self.seed_count or self.folds.default_seed_count)
            )
            output = X[:, test] @ (weights * (1 + self.seed_noise * weight_noise))
            y_true = y[test, None]
            error = np.sqrt(np.mean((0.4 * output - y_true) ** 2, axis=1))
            scores.append(error if self.forecast else np.mean(output * y_true > 0, axis=1))
        return np.stack(scores, axis=1)

    def simulate_verdicts(self, trial_count: int, gain: float = 0.0, seed: int = 0) -> Iterator[Verdict]:
        """`gain` is added to the second arm's accuracy, or is the relative reduction of its error."""
        random = np.random.default_rng(seed)
        for _ in range(trial_count):
            scores = self.simulate_scores(random)
            scores[1] += -gain * scores[1] if self.forecast else gain
            yield compute_verdict(
                make_runs_table(scores), self.folds, ScoreMetric.from_name("rmse" if self.forecast else "accuracy")
            )

    def compute_outcome_rates(self, trial_count: int, gain: float = 0.0) -> Counter[str]:
        """Return the rate of each outcome for the second arm, and under "significant", of any better or worse arm."""
        counts = Counter[str]()
        for verdict in self.simulate_verdicts(trial_count, gain):
            counts[verdict.outcomes["arm 1"]] += 1
            counts["significant"] += bool({"better", "worse"} & set(verdict.outcomes.values()))
        return Counter({name: count / trial_count for name, count in counts.items()})

    def compute_t_test_rate(self, trial_count: int) -> float:
        """Return the rejection rate of a t-test that treats all fits as independent."""
        random = np.random.default_rng(0)
        differences = [np.diff(self.simulate_scores(random)[:2], axis=0).ravel() for _ in range(trial_count)]
        return float(np.mean(ttest_1samp(differences, 0, axis=1).pvalue < 0.05))

    def compute_advice_success_rate(self, trial_count: int, gain: float) -> float:
        """Return how often a new study of the recommended size has an outcome, at the measured gain."""
        is_resolved = []
        for trial, verdict in enumerate(self.simulate_verdicts(trial_count, gain)):
            if "should resolve it" in str(verdict):
                more, seeds = (re.search(rf"([\d,]+) {word}", str(verdict)) for word in ("more", "seeds"))
                unit = "subject_count" if self.subject_count else "sample_count"
                size = getattr(self, unit) + (int(more[1].replace(",", "")) if more else 0)
                larger = replace(self, **{unit: size}, seed_count=int(seeds[1]) if seeds else 0)
                [new_verdict] = larger.simulate_verdicts(1, verdict.contrasts["arm 1"].difference, seed=trial + 1)
                is_resolved.append(new_verdict.outcomes["arm 1"] != "inconclusive")
        return float(np.mean(is_resolved))


def make_runs_table(scores: np.ndarray) -> pd.DataFrame:
    """Convert `scores`, shape `(arm_count, fold_count, seed_count)`, to a table with arms "arm 0", "arm 1", ..."""
    arm, fold, seed = np.indices(np.shape(scores)).reshape(3, -1)
    return pd.DataFrame({"arm": [f"arm {n}" for n in arm], "fold": fold, "seed": seed, "score": np.ravel(scores)})


STUDIES = (
    SimulatedStudy(subject_count=5),
    SimulatedStudy(subject_count=10),
    SimulatedStudy(subject_count=30),
    SimulatedStudy(subject_count=30, arm_count=5),
    SimulatedStudy(sample_count=600),
    SimulatedStudy(sample_count=3000),
    SimulatedStudy(sample_count=3000, forecast=True),
)

if __name__ == "__main__":
    gains = (0.01, 0.02, 0.03, 0.05, 0.1)
    print("Data | Ties called better or worse | By a plain t-test |", " | ".join(f"Gain {g:.0%}" for g in gains))
    for study in STUDIES:
        power = " | ".join(f"{study.compute_outcome_rates(300, gain)['better']:.0%}" for gain in gains)
        false_positive_rate = study.compute_outcome_rates(2000)["significant"]
        print(f"{study} | {false_positive_rate:.1%} | {study.compute_t_test_rate(2000):.0%} | {power}", flush=True)
    for study in (STUDIES[1], STUDIES[2], STUDIES[4]):
        print(f"{study}: following the advice resolves {study.compute_advice_success_rate(200, 0.01):.0%}", flush=True)
