import math

import numpy as np
import pytest
import torch
from sklearn.base import clone

from gatewise.networks import ImageConfig
from gatewise.papers.context import ProtocolContext
from gatewise.papers.datasets import load_dataset
from gatewise.papers.experiments import run_experiment
from gatewise.papers.nipuna import ccnn, gradients
from gatewise.papers.nipuna.common import (
    TrainableSwish,
    create_plain_classifier,
    evaluate_accuracy_claim,
    make_official_split,
    register_arms,
)
from gatewise.papers.trials import TrialResults, TrialSplit
from gatewise.study.probes import gradient_histograms
from tests.support.cli import get_cli_error, run_json
from tests.support.images import write_image_set

TINY = {"epochs": 2, "width": 6, "seeds": 1, "folds": 2}
SPLIT = TrialSplit(np.arange(60), np.arange(60, 90))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("images")
    for seed, name in enumerate(["mnist", "fashion_mnist"]):
        write_image_set(directory / name, train=60, test=30, seed=seed)
    return directory


@pytest.fixture(scope="module")
def dataset(directory):
    return load_dataset("fashion_mnist", directory)


def get_rows_by_arm(rows, metric):
    return {row.arm: row for row in rows if row.metric == metric}


def test_ccnn_reports_both_tables_for_both_data_sets(directory):
    rows = run_experiment("nipuna-ccnn", ProtocolContext(directory, TINY), ["published"]).rows
    accuracy = get_rows_by_arm(rows, "test_accuracy")
    assert (len(rows), len(accuracy)) == (96, 24)
    for name in ("MNIST", "Fashion-MNIST"):
        assert [accuracy[f"nipuna ({name}, {optimizer})"].published for optimizer in ("Adam", "SGD")] == [
            0.9341,
            0.9337,
        ]
    assert get_rows_by_arm(rows, "train_loss")["tanh (MNIST, SGD)"].published == 0.1274
    assert all("2 of 100 epochs" in row.reduced and 0 <= row.value < math.inf for row in rows)


def test_ccnn_fair_protocol_runs_on_one_data_set(directory):
    run = run_experiment("nipuna-ccnn", ProtocolContext(directory / "mnist", TINY), ["fair"])
    assert [row.difference is None for row in run.rows] == [True, *[False] * 5] * 2
    assert "contains only MNIST" in run.results["fair"].notes[-1]
    assert [claim.statement for claim in run.claims if claim.statement != "holds"] == ["cannot be tested here"] * 2


@pytest.mark.parametrize("name", ["nipuna-ccnn", "nipuna-gradients"])
def test_reproduce_rejects_a_directory_without_images(name, tmp_path):
    assert "four IDX files" in get_cli_error("reproduce", name, "--data", tmp_path, "--report", tmp_path / "page.html")


def test_measure_accuracy_and_loss_matches_the_fitted_network(dataset):
    model = create_plain_classifier(ImageConfig((4, 4), 8), epochs=2, random_state=0)
    record = ccnn.measure_accuracy_and_loss(model, dataset.data, SPLIT)
    for name, indices in zip(("train", "test"), SPLIT, strict=False):
        logits, y = model.module_(torch.tensor(dataset.data.X[indices]).float()), torch.tensor(dataset.data.y[indices])
        assert record[f"{name}_loss"] == pytest.approx(torch.nn.functional.cross_entropy(logits, y).item(), rel=1e-4)
        assert record[f"{name}_accuracy"] == pytest.approx((logits.argmax(1) == y).double().mean().item())


def test_trainable_swish_trains_one_beta_per_layer(dataset):
    x = torch.randn(64, 32)
    torch.testing.assert_close(TrainableSwish()(x), torch.nn.functional.silu(x))
    name = register_arms(["swish"], swish=TrainableSwish())["swish"]
    model = create_plain_classifier(ImageConfig((4, 4), 8), activation=name, epochs=2, random_state=0).fit(dataset.data)
    betas = {weight.item() for key, weight in model.module_.named_parameters() if key.endswith("beta")}
    assert len(betas - {1.0}) == 3


def test_make_official_split_keeps_train_and_test_disjoint_under_a_limit(dataset):
    train, test = make_official_split(context := ProtocolContext(limits={"samples": 40}), dataset)
    assert (len(set(train)), train.max() < 60, sorted(test)) == (40, True, list(range(60, 90)))
    assert context.reduced == "40 of 60 samples"


def test_measure_layer_statistics_has_initial_gradients_and_trained_dead_units(dataset):
    network = ImageConfig((), (16, 16), dropout=0, dense_dropout=0, dense_batch_norm=False, initialization="torch")
    model = create_plain_classifier(network, activation="relu", learning_rate=0.05, epochs=5, random_state=0)
    record, train = gradients.measure_layer_statistics(model, dataset.data, SPLIT), dataset.data.take(SPLIT.train)
    assert len(record["history"]) == 5

    untrained = clone(model).set_params(learning_rate=1e-12).fit(train)
    assert record["gradients"]["left"] == pytest.approx(list(gradient_histograms(untrained, train, train.y)["left"]))

    x, dead = model.module_.encode_input(torch.tensor(train.X).float()), 0
    for layer in model.module_.dense:
        x = layer(x)
        dead += int((x == 0).all(0).sum()) if isinstance(layer, torch.nn.ReLU) else 0
    assert record["dead_share"] == pytest.approx(dead / 32)
    assert dead > 0


@pytest.mark.parametrize(("nipuna", "statement"), [(0.95, "holds"), (0.85, "does not hold")])
def test_evaluate_accuracy_claim_compares_with_the_best_baseline(nipuna, statement):
    scores = {"relu": 0.8, "swish": 0.9, "nipuna": nipuna}
    records = {arm: [{"test_accuracy": score}] * 3 for arm, score in scores.items()}
    claim = evaluate_accuracy_claim(
        "", TrialResults(records, [TrialSplit(np.arange(10), np.arange(10, 1010))] * 3), ["relu", "swish"]
    )
    assert (claim.statement, "against swish" in claim.evidence) == (statement, True)


def test_reproduce_gradients_reports_all_figures(directory, tmp_path):
    limits = ["--quick", "--width", 6, "--epochs", 2, "--n-jobs", 1]
    output = run_json("reproduce", "nipuna-gradients", "--data", directory, *limits, "--report", tmp_path / "page.html")
    rows = [row for row in output["rows"] if (row["protocol"], row["metric"]) == ("published", "test_accuracy")]
    assert {row["arm"]: row["published"] for row in rows} == gradients.PUBLISHED | {"nipuna": None}
    assert {claim["statement"] for claim in output["claims"]} == {"cannot be tested here"}
    qualitative_claims = [claim["claim"] for claim in output["claims"] if claim["protocol"] == "claims"]
    assert ["dead units" in qualitative_claims[0], "cheap" in qualitative_claims[1]] == [True, True]
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert [page.count(f"<h3>Figure {number}") for number in (4, 5, 6)] == [7, 1, 7]


def test_curves_have_known_values_and_refute_the_errata():
    run = run_experiment("curves", ProtocolContext())
    slopes, lowest = get_rows_by_arm(run.rows, "steepest_slope"), get_rows_by_arm(run.rows, "lowest_value")
    assert slopes["squared_sigmoid"].value == pytest.approx(8 / 27, abs=1e-5)
    assert slopes["squared_tanh"].value == pytest.approx(4 / 27**0.5, abs=1e-5)
    assert lowest["nipuna"].value == pytest.approx(-0.27846, abs=1e-5)
    refuted = [claim.claim for claim in run.claims if claim.statement != "holds"]
    assert refuted == ["SST, section 4.1(b): SS' = 2 s", "SST: ST has a corner at 0"]
