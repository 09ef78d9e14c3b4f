import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gatewise.comparison.arms import make_arms
from gatewise.data import Dataset
from gatewise.estimators.network_builders import RecurrentNetworkBuilder
from gatewise.networks import ImageConfig, build_network
from gatewise.papers.context import ProtocolContext
from gatewise.papers.experiments import run_experiment
from gatewise.papers.nipuna.common import create_plain_classifier
from gatewise.papers.sst import activities, common, gait, gold, qualitative_claims, sign_language
from gatewise.papers.trials import TrialSplit

TINY = {"epochs": 1, "width": 4, "length": 8, "seeds": 1, "folds": 2}


def run_tiny(name, directory, *protocols):
    return run_experiment(name, ProtocolContext(directory, TINY, cache=False), protocols)


def make_spec(model, input_shape):
    return RecurrentNetworkBuilder.from_estimator(model).make_spec(input_shape, 2)


def get_values(run, field):
    return {(row.arm, row.metric): getattr(row, field) for row in run.rows if getattr(row, field) is not None}


@pytest.mark.parametrize(
    ("name", "expected", "count"),
    [
        ("sign-language", {("mopgru", "test_accuracy"): 0.95, ("mopgru_sst", "test_accuracy"): 1.0}, 2),
        ("gait", {("standard", "test_accuracy"): 0.798, ("sst", "recall"): 0.774, ("sst", "auc"): 0.92}, 10),
        ("wisdm", {("standard", "test_accuracy"): 0.9708, ("sst", "test_accuracy"): 0.9928}, 4),
        ("uci-har", {("standard", "test_accuracy"): 0.9308, ("standard", "train_accuracy"): 0.99}, 4),
        ("gold", {("standard", "test_mse"): 0.28, ("sst", "train_loss"): 0.54}, 6),
    ],
)
def test_published_protocol_reports_published_values_and_draws_its_plots(sst_data, name, expected, count):
    run = run_tiny(name, sst_data, "published")
    assert expected.items() <= get_values(run, "published").items()
    assert len(get_values(run, "published")) == count
    assert np.isfinite(list(get_values(run, "value").values())).all()
    for plot in run.results["published"].plots:
        plot.draw(ax=(ax := Figure().add_subplot()))
        assert ax.has_data(), plot.title


def test_fair_protocol_has_ablation_arms_and_flags_stand_in_data(sst_data):
    run = run_tiny("gait", sst_data, "fair")
    arms = ["standard", "sst", "sst_gates", "sst_head", "shifted", "relu", "standard_diagram", "sst_diagram"]
    assert [row.arm for row in run.rows] == [*arms, "majority_class"]
    assert all(row.low < row.difference < row.high and row.published is None for row in run.rows[1 : len(arms)])
    assert {claim.reason for claim in run.claims} == {"the data is a stand-in"}
    assert "whole subjects" in " ".join(run.results["fair"].notes)


def test_score_majority_class_uses_the_training_set():
    data = Dataset(np.zeros((7, 2, 1)), np.array(list("aababbb")))
    assert gait.score_majority_class(data, [TrialSplit(np.arange(3), np.arange(3, 7))]).value == 0.25


@pytest.mark.parametrize("seed", range(5))
def test_split_by_subject_is_disjoint_and_stratified(seed):
    subjects = np.repeat(np.arange(100), 4)
    data = Dataset(np.random.default_rng(0).normal(size=(400, 4, 1)), subjects < 40, subjects)
    split = gait.split_by_subject(data, seed)
    assert [len(set(subjects[indices])) for indices in split] == [60, 20, 20]
    assert len(set(subjects[np.concatenate(split)])) == 100
    assert [data.y[indices].mean() for indices in split] == pytest.approx([0.4] * 3)


def test_fair_arms_resolve_to_their_activations_and_variants():
    arms = make_arms(activities.create_classifier(ProtocolContext()), common.FAIR_ARMS)
    specs = {arm.label: make_spec(arm.model, (8, 3)) for arm in arms}
    assert {label: (b.activations.gate, b.activations.dense, b.reset, b.update) for label, b in specs.items()} == {
        "standard": ("sigmoid", "tanh", "after", "keep"),
        "sst": ("squared_sigmoid", "squared_tanh", "after", "keep"),
        "sst_gates": ("squared_sigmoid", "tanh", "after", "keep"),
        "sst_head": ("sigmoid", "squared_tanh", "after", "keep"),
        "shifted": ("shifted_sigmoid", "tanh", "after", "keep"),
        "relu": ("sigmoid", "relu", "after", "keep"),
        "standard_diagram": ("sigmoid", "tanh", "before", "write"),
        "sst_diagram": ("squared_sigmoid", "squared_tanh", "before", "write"),
    }


def test_gait_network_matches_the_published_architecture():
    network = build_network(make_spec(gait.create_classifier(ProtocolContext()), (1024, 3)))
    assert [layer.hidden_size for layer in network.recurrent] == [666, 438, 2]
    assert network.output[0].in_features == 1024 // 8 * 676
    assert [block.dropout for block in network.output_blocks] == [0.5, 0.7, 0]


def test_gait_width_limit_scales_dropout_and_adds_a_note():
    full, narrow = ProtocolContext(), ProtocolContext(limits={"width": 32})
    assert gait.create_classifier(narrow).network.dropout == pytest.approx((0.046, 0.146, 0), abs=1e-3)
    assert gait.create_classifier(full).monitor == "accuracy"
    assert (full.notes, narrow.notes) == ([], ["Dropout is reduced with the width, from 0.5 and 0.7 to 0.05 and 0.15."])


def test_apply_sparsity_masks_a_fifth_of_values_or_samples():
    data = Dataset(np.ones((2000, 10, 2)))
    values, samples = (
        np.isnan(common.apply_sparsity(ProtocolContext(sparse_samples=whole_samples), data).X)
        for whole_samples in (False, True)
    )
    assert (values.mean(), samples.all(axis=(1, 2)).mean()) == pytest.approx((0.2, 0.2), abs=0.02)
    assert not values.all(axis=(1, 2)).any()


def test_gold_targets_the_next_close_up_to_2023_with_a_naive_baseline(sst_data):
    data = gold.load_windows(ProtocolContext(sst_data))
    np.testing.assert_array_equal(data.y, data.X[:, -1, 0] + 3)
    assert (data.X.shape[1], str(data.origins["day"][-1])[:10]) == (60, "2023-12-29")
    naive = [row.value for row in run_tiny("gold", sst_data).rows if (row.arm, row.metric) == ("naive", "test_rmse")]
    assert naive == pytest.approx([3, 3])


def test_gold_fold_notes_report_prices_above_the_training_range(tmp_path):
    # Of 180 windows, the first fold tests 60 that stay at the training prices, and the second 60 that lie 30 above.
    prices = pd.DataFrame({"Date": pd.bdate_range("2020", periods=188), "Close": 1000.0 + np.arange(188) % 2})
    prices.loc[128:, "Close"] = 1031
    prices["Close"] -= 2e-4 * np.arange(188)  # Exact duplicates of a test window would be dropped from training.
    prices.to_csv(tmp_path / "prices.csv", index=False)
    _, within, above = run_tiny("gold", tmp_path / "prices.csv", "fair").results["fair"].notes
    assert ": 0% of its days lie above the highest training price, 1,001." in within
    assert within.endswith("naive 1.0, and naive capped at that price 1.0.")
    assert ": 100% of its days" in above
    assert above.endswith("naive 3.9, and naive capped at that price 30.0.")


def test_make_clip_folds_groups_consecutive_clips(sst_data):
    data = Dataset(np.zeros((60, 2, 1)), np.arange(60) // 30, np.arange(60) % 30)
    tested = [sorted(set(data.groups[test])) for _, test in sign_language.make_clip_folds(data, 5)]
    assert tested == np.arange(30).reshape(5, 6).tolist()
    assert "numbered 7 to 9" in run_tiny("sign-language", sst_data, "late-clips").results["late-clips"].notes[0]


def test_qualitative_claims_cover_both_gru_variants(sst_data):
    run = run_tiny("uci-har", sst_data, "claims")
    assert len({claim.claim for claim in run.claims}) == 12
    values = get_values(run, "value")
    # An untrained SS cell retains 1/4 of its state per step in Keras's variant, and 3/4 in the diagram's.
    gradient_norms = [values[arm, "log10_gradient_kept"] for arm in ("sst", "standard", "sst_diagram")]
    assert gradient_norms == sorted(gradient_norms)


def test_make_recall_samples_shows_each_symbol_once_at_its_delay():
    X, symbols = qualitative_claims.make_recall_samples(np.array([0, 5]), np.random.default_rng(0))
    assert [np.argwhere(sample[:, :-1]).tolist() for sample in X] == [[[5, symbols[0]]], [[0, symbols[1]]]]


@pytest.mark.parametrize(("length", "expected"), [(None, "share steps"), (64, "do not overlap")])
def test_wisdm_note_reports_overlapping_raw_windows(tmp_path, length, expected):
    rows = [(user, activity, step) for user in (1, 2) for activity in ("Jogging", "Sitting") for step in range(400)]
    lines = [
        f"{user},{activity},{(index + 1) * 50_000_000},{step % 7},{step % 5},9.8;"
        for index, (user, activity, step) in enumerate(rows)
    ]
    (tmp_path / "WISDM_ar_v1.1_raw.txt").write_text("\n".join(lines))
    context = ProtocolContext(
        tmp_path, {"epochs": 1, "width": 4, "seeds": 1} | ({"length": length} if length else {}), cache=False
    )
    assert expected in run_experiment("wisdm", context, ["published"]).results["published"].notes[-1]


def test_gold_error_for_unrelated_files_has_a_cause_and_a_hint(tmp_path):
    (tmp_path / "notes.txt").write_text("hello\n")
    with pytest.raises(ValueError, match=r"[^.]\. For the gold prices, set data_path= to a file of daily prices"):
        run_tiny("gold", tmp_path)


def test_paper_models_disable_calibration_and_range_check(tmp_path):
    context = ProtocolContext(tmp_path, TINY)
    classifiers = [module.create_classifier(context) for module in (activities, gait, sign_language)]
    classifiers.append(create_plain_classifier(ImageConfig()))
    assert not any(model.calibrate for model in classifiers)
    assert not any(model.check_range for model in (*classifiers, gold.create_regressor(context)))
