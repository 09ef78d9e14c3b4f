import json
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import wraps

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, fbeta_score, make_scorer
from sklearn.pipeline import make_pipeline

import gatewise as gw
from gatewise.comparison.arms import make_arms
from gatewise.exceptions import GatewiseWarning
from gatewise.networks import RecurrentConfig
from gatewise.nn.activations import make_activation
from gatewise.parallel import runner
from gatewise.parallel.cache_keys import compute_activation_digest, compute_digest, compute_source_digest
from tests.support.comparing import make_tiny_model, run_small_comparison

POWER = 2


def list_entries(directory):
    return sorted(directory.rglob("*.json"))


def test_interrupted_comparison_resumes_from_cache(labelled_samples, fit_calls, monkeypatch, capsys):
    expected = run_small_comparison(labelled_samples, cache=False)
    fit = gw.SequenceClassifier.fit

    def fit_or_interrupt(*arguments, **keywords):
        if len(fit_calls) == 4 + 3:
            raise KeyboardInterrupt
        return fit(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(gw.SequenceClassifier, "fit", fit_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_small_comparison(labelled_samples)
    resumed = run_small_comparison(labelled_samples, verbose=True)
    assert len(fit_calls) == 4 + 4
    assert "3 from the cache" in capsys.readouterr().err
    for table in ("table", "runs", "curves"):
        assert getattr(resumed, table).equals(getattr(expected, table))
    assert resumed.confusion["sst"].equals(expected.confusion["sst"])


def test_cache_reuses_fits_when_arms_or_seeds_are_added(labelled_samples, fit_calls):
    run_small_comparison(labelled_samples)
    run_small_comparison(labelled_samples, activations={"renamed": "sst", "new": "sst_head"}, alpha=0.01)
    assert len(fit_calls) == 4 + 2
    run_small_comparison(labelled_samples, n_seeds=2)
    assert len(fit_calls) == 4 + 2 + 4


def replace_last_value(values, value):
    values = values.copy()
    values.flat[-1] = value
    return values


@pytest.mark.parametrize(
    "change",
    [
        lambda data: {"X": replace_last_value(data["X"], 0.5)},
        lambda data: {"X": data["X"][:, ::-1]},
        lambda data: {"y": replace_last_value(data["y"], "sit")},
        lambda data: {"groups": replace_last_value(data["groups"], 0)},
        lambda data: {"cv": [(np.arange(24), np.arange(24, 48)), (np.arange(24, 48), np.arange(24))]},
        lambda data: {"model": make_tiny_model(epochs=1)},
        lambda data: {"scoring": "accuracy"},
        lambda data: {"random_state": 1},
    ],
)
def test_cache_misses_if_data_or_settings_change(labelled_samples, fit_calls, change):
    run_small_comparison(labelled_samples)
    run_small_comparison(labelled_samples, **change(labelled_samples))
    assert len(fit_calls) == 8


def test_cache_misses_if_source_code_changes(labelled_samples, fit_calls, monkeypatch, tmp_path):
    run_small_comparison(labelled_samples)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "loop.py").write_text("rate = 1")
    before = compute_source_digest(tmp_path)
    (tmp_path / "inner" / "loop.py").write_text("rate = 2")
    assert compute_source_digest(tmp_path) != before
    monkeypatch.setattr(runner, "ENVIRONMENT_DIGEST", compute_source_digest(tmp_path))
    with pytest.warns(GatewiseWarning, match="another version"):  # The jobs still report the original digest.
        run_small_comparison(labelled_samples)
    assert len(fit_calls) == 8


def test_cache_skips_result_from_different_environment(labelled_samples, monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "ENVIRONMENT_DIGEST", "not the digest of the workers")
    with pytest.warns(GatewiseWarning, match="another version"):
        run_small_comparison(labelled_samples, cache=tmp_path)
    assert not list_entries(tmp_path)


def test_cache_misses_only_if_registered_activation_changes_behaviour(labelled_samples, fit_calls, monkeypatch):
    def count_new_fits():
        fit_calls.clear()
        run_small_comparison(labelled_samples, activations=["standard", "custom"])
        return len(fit_calls)

    gw.register_activation("custom", lambda x: torch.sigmoid(x) ** POWER)
    assert (count_new_fits(), count_new_fits()) == (4, 0)
    monkeypatch.setitem(globals(), "POWER", 3)
    assert count_new_fits() == 2
    gw.register_activation("custom", lambda x: torch.tanh(x))
    assert count_new_fits() == 2


def test_activation_digest_distinguishes_similar_activations():
    activations = [
        torch.nn.Hardshrink(0.5),
        torch.nn.Hardshrink(0.500001),
        gw.nn.NIPUNA(),
        gw.nn.NIPUNA(trainable=False),
        gw.nn.NIPUNA(beta=1.5),
        torch.nn.RReLU(0.1, 0.3),
        torch.nn.RReLU(0.15, 0.25),
        lambda x: x.round(),
        lambda x: x + (x.round() - x).detach(),
    ]
    digests = [compute_activation_digest(make_activation(activation)) for activation in activations]
    assert None not in digests
    assert len(set(digests)) == len(activations)


def test_cache_skips_arm_with_unregistered_function(labelled_samples, fit_calls, tmp_path):
    arms = {"standard": "standard", "custom": {"dense_activation": lambda x: torch.tanh(x)}}
    run_small_comparison(labelled_samples, activations=arms, cache=tmp_path)
    run_small_comparison(labelled_samples, activations=arms, cache=tmp_path)
    assert (len(fit_calls), len(list_entries(tmp_path))) == (4 + 2, 2)


def test_compute_digest_returns_none_for_user_defined_code():
    class CustomClassifier(gw.SequenceClassifier):
        pass

    wrapper = wraps(accuracy_score)(lambda y_true, predicted: 0)
    for value in (CustomClassifier(), make_scorer(lambda y_true, predicted: 0), make_scorer(wrapper), gw.nn.NIPUNA()):
        assert compute_digest(value) is None
    assert len({None, *(compute_digest(make_scorer(fbeta_score, beta=beta)) for beta in (1, 2))}) == 3


def test_cache_ignores_corrupt_entries(labelled_samples, fit_calls, tmp_path):
    expected = run_small_comparison(labelled_samples, cache=tmp_path)
    truncated, edited, swapped, intact = list_entries(tmp_path)
    truncated.write_bytes(truncated.read_bytes()[:40] + b"\xff")
    entry = json.loads(edited.read_text())
    edited.write_text(json.dumps(entry | {"fit": entry["fit"] | {"score": 1.0}}))
    swapped.write_bytes(intact.read_bytes())
    for _ in range(2):
        assert run_small_comparison(labelled_samples, cache=tmp_path).runs.equals(expected.runs)
        assert len(fit_calls) == 4 + 3


def test_cache_supports_concurrent_comparisons(labelled_samples, tmp_path):
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(
            lambda _: run_small_comparison(labelled_samples, cache=tmp_path, scoring="accuracy"), range(2)
        )
    assert first.table.equals(second.table)
    assert len(os.listdir(tmp_path / "fits")) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="the default directory and the permissions are Linux's")
def test_default_cache_directory_is_private_and_has_no_labels(labelled_samples, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("GATEWISE_CACHE", "off")
    run_small_comparison(labelled_samples)
    assert not os.listdir(tmp_path)
    monkeypatch.delenv("GATEWISE_CACHE")
    run_small_comparison(labelled_samples)
    directory = tmp_path / "gatewise" / "fits"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (directory, *list_entries(directory))] == [0o700] + [
        0o600
    ] * 4
    assert not any("sit" in path.read_text() for path in list_entries(directory))


def test_unwritable_cache_warns_once(labelled_samples, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(GatewiseWarning, match="Cannot write to the cache") as warned:
        result = run_small_comparison(labelled_samples, cache=tmp_path / "file")
    assert (len(warned), result.runs.score.count()) == (1, 4)


def test_cache_misses_if_output_activation_is_registered_again(labelled_samples):
    model = make_tiny_model(epochs=1, network=RecurrentConfig(4, output_activation="scaled"))
    gw.register_activation("scaled", lambda x: 2 * x)
    before = run_small_comparison(labelled_samples, model).runs
    gw.register_activation("scaled", lambda x: 3 * x)
    after = run_small_comparison(labelled_samples, model).runs
    assert after.equals(run_small_comparison(labelled_samples, model, cache=False).runs)
    assert not after.equals(before)


def test_fit_ignores_default_dtype_and_autocast(labelled_samples):
    expected = run_small_comparison(labelled_samples, cache=False).runs
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            assert run_small_comparison(labelled_samples, cache=False).runs.equals(expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_name_in_earlier_pipeline_step_is_part_of_cache_key():
    pipeline = make_pipeline(make_tiny_model(gate="custom"), make_tiny_model())
    digests = []
    for function in (torch.sigmoid, torch.sigmoid, torch.tanh):
        gw.register_activation("custom", function)
        digests.append(make_arms(pipeline, ["standard", "sst"])[0].compute_cache_key())
    assert digests[0] == digests[1] != digests[2]


def test_compute_digest_ignores_repr_of_literal_subclass():
    class Label(str):
        def __repr__(self):
            return "<reworded>"

    assert compute_digest(Label("a"), np.float64(1)) == compute_digest("a", 1.0)


def test_run_jobs_caches_values_but_not_errors(tmp_path):
    calls = []

    def compute_quotient(numerator, denominator):
        calls.append(denominator)
        return {"quotient": numerator / denominator} if denominator != 1 else {}

    for _ in range(2):
        results = runner.run_jobs(compute_quotient, 6, {2: "two", 0: "zero", 1: "one", 3: None}, cache=tmp_path)
        assert [result.value for result in results.values()] == [{"quotient": 3}, {}, {}, {"quotient": 2}]
        assert results[0].error.startswith("ZeroDivisionError")
    assert calls == [2, 0, 1, 3, 0, 3]
    assert [list(json.loads(path.read_text())) for path in list_entries(tmp_path)] == [["fit", "checksum"]] * 2
