import re

import numpy as np
import pytest
from scipy import stats
from sklearn.model_selection import KFold, PredefinedSplit, RepeatedKFold

from gatewise.comparison.statistics import ScoreMetric
from gatewise.comparison.verdict import compute_verdict
from gatewise.data import Dataset
from gatewise.data.splitting import make_folds
from tests.support.simulation import SimulatedStudy, make_runs_table

RMSE = ScoreMetric.from_name("rmse")
CHANCE = {"the majority class": [0.5] * 10}


def make_test_folds(subject_count=20, sample_count=1000, cv="auto"):
    groups = np.arange(sample_count) * subject_count // sample_count if subject_count else None
    return make_folds(Dataset(np.zeros((sample_count, 1)), np.arange(sample_count) % 2, groups), cv)


FOLDS = make_test_folds()


def make_scores(*means, noise=0.005, fold_count=10, seed_count=2):
    return np.reshape(means, (-1, 1, 1)) + noise * np.random.default_rng(0).normal(
        size=(len(means), fold_count, seed_count)
    )


def compute_outcome(scores, *args, **keywords):
    return compute_verdict(make_runs_table(scores), FOLDS, *args, **keywords).outcomes["arm 1"]


@pytest.mark.parametrize(
    "study",
    [
        SimulatedStudy(subject_count=10),
        SimulatedStudy(sample_count=600),
        SimulatedStudy(sample_count=600, forecast=True),
    ],
    ids=str,
)
def test_false_positive_rate_is_below_alpha_unlike_t_test(study):
    assert study.compute_outcome_rates(400)["significant"] <= 0.05
    assert study.compute_t_test_rate(400) > 0.08


@pytest.mark.parametrize("study", [SimulatedStudy(subject_count=30), SimulatedStudy(sample_count=3000)], ids=str)
def test_verdict_detects_true_gain(study):
    assert study.compute_outcome_rates(40, gain=0.06)["better"] > 0.8


def test_recommended_sample_size_usually_resolves_verdict():
    assert SimulatedStudy(subject_count=10).compute_advice_success_rate(25, gain=0.03) > 0.7


@pytest.mark.parametrize("arm_count", [2, 4])
def test_interval_is_nadeau_bengio_with_bonferroni_correction(arm_count):
    scores = make_scores(*[0.8] * arm_count, noise=0.03)
    d = (scores[1] - scores[0]).mean(axis=1)
    half = stats.t.ppf(1 - 0.1 / (2 * (arm_count - 1)), 9) * np.sqrt(d.var(ddof=1) * (1 / 10 + 100 / 900))
    shuffled = make_runs_table(scores).sample(frac=1, random_state=0).sort_values("arm", kind="stable")
    contrast = compute_verdict(shuffled, FOLDS, alpha=0.1).contrasts["arm 1"]
    assert contrast[:3] == pytest.approx((d.mean(), d.mean() - half, d.mean() + half))


@pytest.mark.parametrize(
    ("means", "metric", "margin", "expected"),
    [
        ((0.8, 0.85), ScoreMetric(), None, "better"),
        ((0.8, 0.75), ScoreMetric(), None, "worse"),
        ((0.8, 0.805), ScoreMetric(), None, "equivalent"),
        ((0.8, 0.85), ScoreMetric(), 0.1, "equivalent"),
        ((0.8, 0.8), ScoreMetric(), 0.0, "inconclusive"),
        ((100, 97), RMSE, None, "better"),
        ((100, 103), RMSE, None, "worse"),
        ((100, 101.9), RMSE, None, "equivalent"),
        ((-100, -97), ScoreMetric.from_name("neg_mean_squared_error"), None, "better"),
        ((-100, -98.1), ScoreMetric.from_name("neg_mean_squared_error"), None, "equivalent"),
        ((0.9, 0.905), ScoreMetric.from_name("r2"), None, "better"),
    ],
)
def test_outcome_follows_metric_direction_and_margin(means, metric, margin, expected):
    assert compute_outcome(make_scores(*means, noise=0.001), metric, margin=margin) == expected


def test_identical_accuracies_are_equivalent_only_with_enough_samples():
    runs = make_runs_table(make_scores(1.0, 1.0, noise=0))
    assert compute_verdict(runs, FOLDS).outcomes == {"arm 1": "equivalent"}
    verdict = compute_verdict(runs, make_test_folds(0, 60))
    assert verdict.contrasts["arm 1"][:4] == (0, -3 / 60, 3 / 60, "inconclusive")
    extra_count = int(re.search(r"about (\d+) more samples should", str(verdict))[1])
    assert 300 <= 60 + extra_count < 400


def test_repeated_test_samples_do_not_reduce_min_half_width():
    folds = make_test_folds(0, 60, RepeatedKFold(n_splits=5, n_repeats=2, random_state=0))
    assert compute_verdict(make_runs_table(make_scores(1.0, 1.0, noise=0)), folds).contrasts["arm 1"].high == 3 / 60


@pytest.mark.parametrize("subject_count", [1, 2, 4])
def test_verdict_is_inconclusive_with_fewer_than_five_subjects(subject_count):
    folds = make_test_folds(subject_count)
    verdict = compute_verdict(make_runs_table(make_scores(0.6, 0.9, noise=0, fold_count=len(folds))), folds)
    assert verdict.outcomes == {"arm 1": "inconclusive"}
    assert "90.0% vs 60.0%" in str(verdict)
    assert f"at least 5 subjects, and the data has {subject_count}" in str(verdict)


def test_verdict_is_inconclusive_with_one_fold():
    folds = make_test_folds(0, 100, PredefinedSplit(np.repeat([-1, 0], 50)))
    verdict = compute_verdict(make_runs_table(make_scores(0.6, 0.9, fold_count=1, seed_count=10)), folds)
    assert verdict.outcomes == {"arm 1": "inconclusive"}
    assert "more than one fold" in str(verdict)


@pytest.mark.parametrize("failure", [np.nan, np.inf])
def test_failed_fits_do_not_improve_arm(failure):
    scores = make_scores(0.8, 0.83)
    scores[1, :3] = 0.6
    without_failures = compute_verdict(make_runs_table(scores), FOLDS, trivial_scores=CHANCE)
    scores[1, :3] = failure
    verdict = compute_verdict(make_runs_table(scores), FOLDS, trivial_scores=CHANCE)
    assert verdict.scores["arm 1"] < without_failures.scores["arm 1"]
    assert verdict.contrasts["arm 1"].difference < without_failures.contrasts["arm 1"].difference
    assert verdict.outcomes["arm 1"] == compute_outcome(scores) == "inconclusive"
    assert verdict.failure_counts == {"arm 0": 0, "arm 1": 6}
    assert "6 of 20 fits of arm 1 failed or diverged" in str(verdict)


def test_failures_neither_decide_outcome_nor_hide_worse_arm():
    for failing in (0, 1):
        scores = make_scores(0.9, 0.9)
        scores[failing, :, 0] = np.nan
        assert compute_outcome(scores, trivial_scores=CHANCE) == "inconclusive"
        scores[failing] = np.nan
        verdict = compute_verdict(make_runs_table(scores), FOLDS, trivial_scores=CHANCE)
        assert verdict.outcomes == {"arm 1": "inconclusive"}
        assert np.isnan(verdict.scores[f"arm {failing}"])
        assert "nan" not in str(verdict)
        scores = make_scores(0.9, 0.55)
        scores[failing, 0, 0] = np.nan
        assert compute_outcome(scores, trivial_scores=CHANCE) == "worse"
    assert compute_outcome(make_scores(np.nan, np.nan), RMSE) == "inconclusive"


def test_verdict_sentence_matches_expected_text():
    def compute_sentence(*means, **keywords):
        return str(compute_verdict(make_runs_table(make_scores(*means, noise=0)), FOLDS, **keywords))

    assert compute_sentence(0.8, 0.85, trivial_scores=CHANCE) == (
        "arm 1 is better than arm 0 (accuracy 85.0% vs 80.0%, +/- 0.3 points on the difference)."
    )
    assert compute_sentence(-20, -25, metric=ScoreMetric.from_name("neg_mean_absolute_error")) == (
        "arm 1 is worse than arm 0 (mean absolute error 25 vs 20, +/- 0 on the difference)."
    )
    assert compute_sentence(0.5, 0.5, trivial_scores=CHANCE) == (
        "arm 1 is equivalent to arm 0, to within 1 point (accuracy 50.0% vs 50.0%); "
        "neither model clearly outperforms the majority class (50.0%)."
    )
    assert compute_sentence(
        3, 4, 2, 1, metric=RMSE, trivial_scores={"the mean": [5] * 10, "the naive forecast": [0.5] * 10}
    ) == (
        "arm 2 (2) and arm 3 (1) are better than arm 0 (RMSE 3); arm 1 (4) is worse than arm 0; "
        "none of the models clearly outperforms the naive forecast (0.5)."
    )


def test_advice_recommends_seeds_or_subjects_by_variance_source():
    base = make_scores(0.8, 0.812, noise=0)
    by_seed, by_fold = base.copy(), base.copy()
    by_seed[1] += np.resize([[0.03, 0.0], [-0.03, 0.0], [0.0, 0.025], [0.0, -0.025], [0.0, 0.0]], (10, 2)) * 1.2
    by_fold[1] += np.resize([0.03, -0.03], (10, 1))
    assert re.search(r"; \d+ seeds per fold should resolve it", str(compute_verdict(make_runs_table(by_seed), FOLDS)))
    assert re.search(
        r"; about \d+ more subjects should resolve it", str(compute_verdict(make_runs_table(by_fold), FOLDS))
    )


def compute_single_seed_sentence(folds, *gains):
    return str(compute_verdict(make_runs_table(0.8 + np.array([np.zeros(len(gains)), gains])[..., None]), folds))


def test_advice_reports_infeasible_sample_size():
    assert compute_single_seed_sentence(make_test_folds(0, 270, 5), *np.array([1, 1, 1, -1, -1]) / 54) == (
        "arm 1 versus arm 0 is inconclusive (accuracy 80.4% vs 80.0%, +/- 3.8 points on the difference); "
        "the measured difference is within the margin, and resolving it would need about 90 times as many samples."
    )
    assert re.search(
        r"; resolving it would need .* times as many subjects", compute_single_seed_sentence(FOLDS, *[0.12, -0.08] * 5)
    )


@pytest.mark.parametrize(
    ("cv", "gains", "step"),
    [
        (2, [0.05, -0.04], "10 folds and 2 seeds"),
        (5, [0, 0.01, 0.03, 0.05, 0.06], "10 folds and 2 seeds"),
        ("auto", [0, 0.05] * 5, "2 seeds"),
    ],
)
def test_advice_recommends_defaults_for_reduced_run(cv, gains, step):
    assert compute_single_seed_sentence(make_test_folds(cv=cv), *gains).endswith(
        f"; the default {step} may resolve it."
    )


def test_consistent_gain_in_two_folds_outperforms_trivial_baseline():
    def has_trivial_baseline_clause(*scores):
        runs = make_runs_table(np.tile(np.reshape(scores, (1, 2, 1)), (2, 1, 1)))
        return "outperforms" in str(
            compute_verdict(runs, make_test_folds(cv=2), trivial_scores={"the majority class": [0.5, 0.5]})
        )

    assert not has_trivial_baseline_clause(0.8, 0.9)
    assert has_trivial_baseline_clause(0.51, 0.55)


def test_duplicate_splits_count_once():
    assert len(make_test_folds(0, 100, [(np.arange(50), np.arange(50, 100))] * 10)) == 1


def test_advice_recommends_time_folds_for_single_recording():
    windows = np.lib.stride_tricks.sliding_window_view(np.random.default_rng(0).normal(size=2000), 20)[::10]
    folds = make_folds(Dataset(windows, np.arange(len(windows)) % 2), KFold(3, shuffle=True, random_state=0))
    advice = "the data has 1, so add recordings (or, if each has several classes, set cv='time')."
    assert compute_single_seed_sentence(folds, 0, 0, 0).endswith(advice)


@pytest.mark.parametrize("keywords", [{"alpha": 0}, {"alpha": 5}, {"margin": -0.01}, {"margin": np.nan}, {"margin": 2}])
def test_compute_verdict_rejects_invalid_alpha_or_margin(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        compute_outcome(make_scores(0.8, 0.8), **keywords)
