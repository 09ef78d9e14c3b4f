import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, log_loss, make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gatewise as gw
from gatewise.data import Dataset
from gatewise.exceptions import InputError
from gatewise.networks import ImageConfig
from tests.support.comparing import make_tiny_model, run_small_comparison

FROZEN_ARMS = {"standard": {"activation": "standard"}, "frozen": {"learning_rate": 1e-9}}


def test_compare_detects_worse_arm_with_corrected_interval(labelled_samples):
    result = gw.compare(make_tiny_model(), **labelled_samples, activations=FROZEN_ARMS, verbose=False)
    assert result.verdict.outcomes == {"frozen": "worse"}
    assert str(result.verdict).startswith("frozen is worse than standard")
    assert list(result.runs) == ["arm", "fold", "seed", "score"]
    assert (len(result.runs), result.runs.fold.nunique(), result.runs.seed.nunique()) == (40, 10, 20)

    by_fold = result.runs.pivot_table("score", "fold", "arm")
    differences = by_fold.frozen - by_fold.standard
    half = stats.t.ppf(0.975, 9) * np.sqrt(differences.var() * (1 / 10 + 1 / 9))
    row = result.table.loc["frozen"]
    assert [row.difference, row.low, row.high] == pytest.approx(
        [differences.mean(), differences.mean() - half, differences.mean() + half]
    )
    assert result.table.score["majority class"] == 0.5
    assert result.table.score["standard"] > 0.9

    counts = result.confusion["standard"]
    assert counts.sum(axis=1).to_dict() == {"run": 120, "sit": 120}
    assert np.trace(counts) / 240 == pytest.approx(result.table.score["standard"])
    assert len(result.curves) == 40 * 5


def test_compare_reports_identical_arms_as_equivalent(labelled_samples):
    result = run_small_comparison(
        labelled_samples, make_tiny_model(early_stopping=True), activations={"a": {}, "b": {}}, cv=5
    )
    scores = result.runs.pivot(index="fold", columns="arm", values="score")
    assert scores.a.tolist() == scores.b.tolist()
    assert scores.a.nunique() == 5
    assert result.verdict.outcomes == {"b": "equivalent"}


def test_compare_scores_at_chance_if_labels_only_encode_subject():
    random = np.random.default_rng(0)
    groups = np.arange(300) // 10
    X = random.normal(size=(30, 1, 12))[groups] + 0.05 * random.normal(size=(300, 3, 12))
    data = {"X": X, "y": random.permutation(np.arange(30) % 2)[groups]}
    leaky = run_small_comparison(data, make_tiny_model(), cv=5, scoring=None)
    grouped = run_small_comparison(data, make_tiny_model(), cv=5, scoring=None, groups=groups)
    assert leaky.table.score[:2].min() > 0.9
    assert grouped.table.score[:2].max() < 0.65
    assert "clearly outperforms the majority class" in str(grouped.verdict)


def test_arms_use_same_samples_initial_weights_and_batches(labelled_samples, fit_calls):
    # An alias of the same functions must not change the fit, and a trainable beta must consume no random numbers.
    gw.register_activation("same_tanh", torch.nn.Tanh())
    arms = {"standard": "standard", "same": "same_tanh", "frozen": {"activation": "sst", "learning_rate": 1e-30}}
    arms["frozen nipuna"] = {"activation": "nipuna", "learning_rate": 1e-30}
    result = run_small_comparison(labelled_samples, make_tiny_model(early_stopping=True), activations=arms)
    assert result.table.difference["same"] == 0
    (_, X, _, keywords), _, (sst, X_sst, _, _), (nipuna, *_) = fit_calls[:4]
    assert np.array_equal(X, X_sst)
    assert len(set(keywords["groups"])) == 5
    for name, weight in sst.module_.named_parameters():
        torch.testing.assert_close(weight, nipuna.module_.get_parameter(name))


def test_compare_score_matches_cross_val_score_with_same_seed(labelled_samples):
    model, cv = make_tiny_model(epochs=2), GroupKFold(2)
    result = run_small_comparison(labelled_samples, model, cv=cv)
    run = result.runs.iloc[-1]
    single_model = clone(model).set_params(activation="sst", random_state=run.seed)
    expected = cross_val_score(
        single_model, **labelled_samples, cv=cv, scoring="neg_log_loss", params={"groups": labelled_samples["groups"]}
    )
    assert run.score == pytest.approx(expected[1], rel=1e-4)
    assert not hasattr(model, "module_")
    assert model.get_params() == make_tiny_model(epochs=2).get_params()


def test_compare_accepts_dataset_and_ragged_lists(labelled_samples, fit_calls):
    X = [sample[: 3 + index % 4] for index, sample in enumerate(labelled_samples["X"])]
    from_dataset = run_small_comparison({"X": Dataset(X, labelled_samples["y"], labelled_samples["groups"])})
    from_lists = run_small_comparison(
        {"X": X, "y": labelled_samples["y"].tolist(), "groups": pd.to_datetime(labelled_samples["groups"], unit="D")}
    )
    assert "subject" in from_dataset.split
    assert len(set(fit_calls[0][1].groups)) == 5
    assert from_dataset.table.equals(from_lists.table)


@pytest.mark.parametrize(
    ("scoring", "sign"),
    [
        (None, 1),
        ("neg_mean_squared_error", -1),
        (make_scorer(mean_absolute_error, greater_is_better=False), -1),
        (lambda model, X, y: -np.abs(model.predict(X) - y).max(), -1),
    ],
)
def test_compare_reports_larger_error_as_worse_for_any_scoring(labelled_samples, scoring, sign):
    data = labelled_samples | {"y": 100 + 10 * labelled_samples["X"][:, :, 0].mean(1)}
    result = run_small_comparison(
        data, make_tiny_model(gw.SequenceRegressor), activations=FROZEN_ARMS, cv=5, scoring=scoring
    )
    assert result.verdict.outcomes == {"frozen": "worse"}
    assert 0 < sign * result.table.score["standard"] < sign * result.table.score["mean"]


def test_trivial_regressor_predicts_training_mean():
    data = {"X": np.random.default_rng(0).normal(size=(6, 4, 2)), "y": [1, 2, 3, 4, 10, 20]}
    result = run_small_comparison(
        data, make_tiny_model(gw.SequenceRegressor), cv=[([0, 1, 2, 3], [4, 5])], scoring="mae"
    )
    assert result.table.score["mean"] == 12.5


def test_compare_accepts_images():
    y = np.arange(60) % 2
    X = np.random.default_rng(0).integers(0, 100, (60, 8, 8), dtype=np.uint8) + (100 * y[:, None, None]).astype("u1")
    model = gw.ImageClassifier(network=ImageConfig(filters=(), dense_size=8), epochs=10, learning_rate=0.03)
    result = run_small_comparison({"X": X, "y": y}, model, activations="relu, nipuna", scoring=None, sparsity=0.2)
    assert result.table.index.tolist() == ["relu", "nipuna", "majority class"]
    assert result.sweeps.score.min() > 0.9


def test_compare_fits_pipeline_within_each_fold(labelled_samples, fit_calls):
    data = labelled_samples | {"X": labelled_samples["X"][:, :, 0]}
    arms = {"standard": "standard", "unscaled": {"standardscaler": "passthrough", "epochs": 1}}
    result = run_small_comparison(data, make_pipeline(StandardScaler(), make_tiny_model()), activations=arms)
    (_, scaled, _, keywords), (second, unscaled, _, _) = fit_calls[:2]
    np.testing.assert_allclose(scaled, (unscaled - unscaled.mean(0)) / unscaled.std(0), atol=1e-5)
    assert (len(keywords["groups"]), second.epochs, len(result.failures)) == (60, 1, 0)


def test_sweeps_subsample_training_data_and_mask_values(labelled_samples, fit_calls):
    result = run_small_comparison(labelled_samples, train_sizes=[0.5, 0.2], sparsity=[0.4])
    assert len(fit_calls) == 4 * 4
    full, fifth, half, sparse = (fit_calls[index] for index in (0, 4, 8, 12))
    assert [np.unique(y, return_counts=True)[1].tolist() for _, _, y, _ in (fifth, half)] == [[6, 6], [15, 15]]
    assert set(fifth[1][:, 0, 0]) < set(half[1][:, 0, 0]) < set(full[1][:, 0, 0])
    is_masked = np.isnan(sparse[1])
    assert is_masked.mean() == pytest.approx(0.4, abs=0.05)
    assert np.array_equal(sparse[1][~is_masked], full[1][~is_masked])
    assert np.array_equal(sparse[1], fit_calls[13][1], equal_nan=True)

    sweeps = result.sweeps.set_index(["sweep", "share", "arm"]).sort_index()
    assert sweeps.loc["train_size"].index.unique("share").tolist() == [0.2, 0.5, 1]
    assert sweeps.loc["sparsity", 0].equals(result.table[:2].sort_index())
    row = sweeps.loc["sparsity", 0.4, "sst"]
    assert row.low < row.difference < row.high
    assert len(result.runs) == 4


def test_sparsity_sweep_masks_test_data(labelled_samples):
    result = run_small_comparison(labelled_samples, scoring=lambda model, X, y: np.isnan(X).mean(), sparsity=0.3)
    assert result.sweeps.score.tolist() == pytest.approx([0, 0, 0.3, 0.3], abs=0.03)


def test_compare_reports_diverged_arm_and_keeps_other_arms(labelled_samples):
    arms = {"standard": "standard", "sst": "sst", "broken": {"dense_activation": lambda x: x * torch.inf}}
    result = run_small_comparison(labelled_samples, activations=arms)
    assert result.runs.groupby("arm").score.count().to_dict() == {"standard": 2, "sst": 2, "broken": 0}
    assert result.table.failed.tolist() == [0, 0, 2, 0]
    assert result.failures.error.str.contains("diverged").tolist() == [True, True]
    assert result.verdict.outcomes["broken"] == "inconclusive"
    assert "2 of 2 fits of broken failed or diverged" in str(result.verdict)


def test_compare_raises_first_error_if_all_fits_fail(labelled_samples):
    with pytest.raises(ValueError, match="All 4 fits failed, the first with ZeroDivisionError"):
        run_small_comparison(labelled_samples, scoring=lambda model, X, y: 1 / 0)


def test_compare_omits_trivial_row_if_scorer_needs_real_model(labelled_samples):
    result = run_small_comparison(labelled_samples, scoring=lambda model, X, y: -model.history_[-1]["loss"])
    assert result.table.index.tolist() == ["standard", "sst"]


def test_accuracy_scorer_gets_accuracy_margin(labelled_samples):
    assert run_small_comparison(labelled_samples, scoring=make_scorer(accuracy_score)).verdict.margin == 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"activations": ["standard", "stt"]}, "arm 'stt': unknown activation"),
        ({"activations": ["sst"]}, "two or more"),
        ({"activations": ["sst", "sst"]}, "different names"),
        ({"activations": ["sst", torch.tanh]}, "label: parameters"),
        ({"activations": {"a": {}, "b": {"gates": "relu"}}}, "arm 'b'.*gates"),
        ({"activations": {"a": {}, "b": {"gate": "rellu"}}}, "arm 'b'.*rellu"),
        ({"activations": {"a": {}, "b": {"epochs": -1}}}, "arm 'b'.*epochs"),
        ({"activations": {"a": {}, "b": {"random_state": 1}}}, "share their seeds"),
        ({"model": LogisticRegression()}, "model must be"),
        ({"scoring": "acuracy"}, "Unknown scoring"),
        ({"scoring": accuracy_score}, "make_scorer"),
        ({"scoring": ["accuracy", "f1"]}, "one name"),
        ({"scoring": "roc_auc", "y": np.arange(120) % 3}, "roc_auc cannot score fold 0"),
        ({"n_seeds": 0}, "n_seeds"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": -1}, "random_state"),
        ({"alpha": 5}, "alpha"),
        ({"margin": -1}, "margin"),
        ({"cv": 1}, "cv="),
        ({"train_sizes": [0, 0.5]}, "train_sizes="),
        ({"train_sizes": [50]}, "train_sizes="),
        ({"sparsity": [1]}, "sparsity="),
        ({"y": None}, "needs y"),
        ({"y": [0, 1]}, "each of the 120 samples"),
        ({"groups": [0, 1]}, "groups must"),
        ({"X": np.full((120, 3), np.inf)}, "infinite"),
    ],
)
def test_compare_rejects_invalid_argument_before_any_fit(labelled_samples, fit_calls, arguments, message):
    with pytest.raises(InputError, match=message):
        run_small_comparison(labelled_samples, **arguments)
    assert not fit_calls


def test_fit_uses_one_thread_and_restores_caller_state(labelled_samples, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    state = torch.get_rng_state()
    result = run_small_comparison(labelled_samples, scoring=lambda model, X, y: torch.get_num_threads())
    assert (result.runs.score.tolist(), torch.get_num_threads()) == ([1] * 4, 2)
    assert torch.equal(torch.get_rng_state(), state)


def test_progress_shows_remaining_time_on_stderr(labelled_samples, capsys):
    run_small_comparison(labelled_samples, verbose=True)
    out, err = capsys.readouterr()
    assert not out
    assert "Fits: 1 of 4; about 0:00:" in err
    assert "Fits: 4 of 4; took" in err


@pytest.mark.parametrize("override", [{"gate": "sigmoid"}, {"dense_activation": "relu"}])
def test_make_arms_rejects_function_that_overrides_compared_presets(labelled_samples, override):
    with pytest.raises(
        ValueError, match=f"{next(iter(override))}= would override the difference between standard and sst"
    ):
        run_small_comparison(labelled_samples, make_tiny_model(**override))


def test_make_arms_keeps_function_common_to_presets(labelled_samples, fit_calls):
    run_small_comparison(labelled_samples, make_tiny_model(epochs=1, gate="hard_sigmoid"), activations=["relu", "gelu"])
    assert {(model.gate, model.activation) for model, *_ in fit_calls} == {
        ("hard_sigmoid", "relu"),
        ("hard_sigmoid", "gelu"),
    }


def test_make_arms_warns_if_label_names_another_preset(labelled_samples):
    with pytest.warns(UserWarning, match="labelled 'standard' uses the model's activation, 'sst'"):
        run_small_comparison(labelled_samples, activations={"standard": {}, "sst": {}})


def test_scorer_of_sklearn_metric_keeps_margin_and_min_half_width(labelled_samples):
    same = {"one": {}, "other": {}}
    result = run_small_comparison(
        labelled_samples,
        activations=same,
        scoring=make_scorer(f1_score, average="macro", pos_label=None, zero_division=0),
    )
    assert (result.verdict.margin, result.table.loc["other", "high"]) == (0.01, 3 / 120)
    assert result.verdict.outcomes == {"other": "inconclusive"}
    loss = make_scorer(log_loss, greater_is_better=False, response_method="predict_proba", normalize=True)
    assert (
        run_small_comparison(labelled_samples, scoring=loss).verdict.sentence
        == run_small_comparison(labelled_samples).verdict.sentence
    )


def test_sweep_intervals_are_corrected_for_number_of_added_points(labelled_samples):
    def get_interval(**arguments):
        sweeps = (
            run_small_comparison(labelled_samples, **arguments).sweeps.set_index(["sweep", "share", "arm"]).sort_index()
        )
        return sweeps.loc[("sparsity", 0.4, "sst"), ["low", "high"]].tolist()

    corrected = get_interval(sparsity=[0.2, 0.4], train_sizes=[0.5, 1], alpha=0.06)
    assert corrected == pytest.approx(get_interval(sparsity=0.4, alpha=0.02))
    assert np.ptp(corrected) > np.ptp(get_interval(sparsity=0.4, alpha=0.06))


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_held_out_fold_outside_training_range_is_scored(labelled_samples, in_pipeline):
    labelled_samples["X"][60:] += 1000
    model = make_pipeline(make_tiny_model(epochs=1)) if in_pipeline else make_tiny_model(epochs=1)
    result = run_small_comparison(labelled_samples, model, cv=[(np.arange(60), np.arange(60, 120))], scoring="accuracy")
    assert result.failures.empty
    with pytest.raises(ValueError, match="check_range"):
        model.fit(labelled_samples["X"][:60], labelled_samples["y"][:60]).predict(labelled_samples["X"][60:])


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        ("accuracy", False),
        (make_scorer(f1_score, pos_label="run"), False),
        ("roc_auc", False),
        ("neg_log_loss", True),
        (lambda model, X, y: model.predict_proba(X).max(), True),
    ],
)
def test_fits_are_calibrated_only_if_metric_depends_on_probability_scale(
    scoring, expected, labelled_samples, fit_calls
):
    run_small_comparison(labelled_samples, make_tiny_model(epochs=1), scoring=scoring)
    assert {model.calibrate for model, *_ in fit_calls} == {expected}


def test_to_json_has_stable_keys(labelled_samples):
    arms = {"standard": "standard", "broken": {"dense_activation": lambda x: x * torch.inf}}
    result = run_small_comparison(labelled_samples, make_tiny_model(epochs=1), activations=arms, sparsity=0.2).to_json()
    table_keys = ["arm", "score", "difference", "low", "high", "outcome", "failed"]
    assert list(result)[:7] == ["outcomes", "verdict", "baseline", "scoring", "margin", "alpha", "split"]
    assert {name: list(rows[0]) for name, rows in list(result.items())[7:]} == {
        "table": table_keys,
        "runs": ["arm", "fold", "seed", "score"],
        "sweeps": ["sweep", "share", *table_keys],
        "failures": ["arm", "fold", "seed", "train_size", "sparsity", "error"],
    }
    assert json.dumps(result)
