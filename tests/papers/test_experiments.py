import numpy as np
import pytest
from scipy import stats

from gatewise import SequenceClassifier
from gatewise.data import Dataset
from gatewise.exceptions import DivergenceError
from gatewise.papers import experiments
from gatewise.papers.context import ProtocolContext
from gatewise.papers.results import MetricRow, ProtocolResult, evaluate_claim
from gatewise.papers.tables import make_metric_table
from gatewise.papers.trials import TrialSplit, compute_paired_contrast, run_trials

DATA = Dataset(np.random.default_rng(0).normal(size=(40, 6, 2)), np.arange(40) % 2)
SPLITS = [TrialSplit(np.arange(30), np.arange(30, 40))] * 2


def get_statements(monkeypatch, limits=None, quick=False, stand_in=False):
    """Return the statements on a refuted claim and a supported claim, and the description of the limits."""

    def run_protocol(context):
        context.apply_limit("epochs", 50)
        claims = [evaluate_claim("", "", -2, -1), evaluate_claim("", "", 1, 2)]
        return ProtocolResult([MetricRow("sst", "test_accuracy", 0.5)], claims, stand_in=stand_in)

    experiment = experiments.Experiment("", {"published": run_protocol}, {"epochs": 1})
    monkeypatch.setattr(experiments, "find_experiment", lambda name: experiment)
    run = experiments.run_experiment("any", ProtocolContext(limits=limits or {}), quick=quick)
    return [claim.statement for claim in run.claims], run.rows[0].reduced


def test_run_experiment_refutes_a_claim_only_in_a_full_run_on_the_original_data(monkeypatch):
    untested = "cannot be tested here"
    assert get_statements(monkeypatch) == (["does not hold", "holds"], None)
    assert get_statements(monkeypatch, {"epochs": 80}) == (["does not hold", "holds"], None)
    assert get_statements(monkeypatch, {"epochs": 49}) == ([untested, "holds"], "49 of 50 epochs")
    assert get_statements(monkeypatch, quick=True) == ([untested, untested], "1 of 50 epochs")
    assert get_statements(monkeypatch, stand_in=True) == ([untested, untested], None)


def test_reduce_dataset_applies_and_records_sample_and_length_limits():
    context = ProtocolContext(limits={"samples": 10, "length": 4})
    subset = context.reduce_dataset(DATA)
    np.testing.assert_array_equal(subset.X, DATA.X[subset.origins["sample"], :4])
    assert (len(subset), context.reduced) == (10, "10 of 40 samples, 4 of 6 steps")


def test_paired_contrast_on_a_fixed_split_is_the_t_interval():
    differences = np.array([0.3, 0.1, 0.8])
    contrast = compute_paired_contrast(differences, [SPLITS[0][:2]] * 3, is_fraction=False)
    assert contrast[1:3] == pytest.approx(tuple(stats.ttest_1samp(differences, 0).confidence_interval()))


def test_run_trials_uses_equal_seeds_across_arms_and_caches_fits(tmp_path, monkeypatch):
    model, context = SequenceClassifier(network="plain", epochs=1), ProtocolContext(cache=tmp_path)
    arms = {"one": "standard", "two": "standard"}
    first = run_trials(context, model, arms, DATA, SPLITS).records
    assert first["one"] == first["two"]
    assert first["one"][0]["history"] != first["one"][1]["history"]
    monkeypatch.setattr(SequenceClassifier, "fit", lambda *_, **__: pytest.fail("a fit ran again"))
    assert run_trials(context, model, arms, DATA, SPLITS).records == first


def test_run_trials_counts_diverged_fits_and_keeps_other_arms():
    def run_trial(model, data, split):
        if model.activation == "sst":
            raise DivergenceError
        return {"test_accuracy": 0.5}

    trials = run_trials(
        ProtocolContext(cache=False), SequenceClassifier(), ["standard", "sst"], DATA, SPLITS, run_trial
    )
    assert [line[2:] for line in make_metric_table(trials.make_rows("test_accuracy"))[1]] == [
        ["50.00% ± 0.00", "2"],
        ["diverged", "0"],
    ]
    assert trials.notes[0].startswith("sst diverged in 2 of 2 runs")
