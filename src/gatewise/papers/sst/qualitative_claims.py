"""The qualitative claims of the SST paper, each tested as a paired measurement."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone

from gatewise.data import Dataset
from gatewise.data.sparsity import mask_random_values
from gatewise.data.splitting import Folds
from gatewise.papers.context import ProtocolContext
from gatewise.papers.results import PlotSpec, ProtocolResult, evaluate_claim
from gatewise.papers.sst import common
from gatewise.papers.tables import format_difference
from gatewise.papers.trials import TrialRecord, TrialResults, TrialSplit, measure_accuracy, run_trials
from gatewise.report.curves import plot_gradient_through_time
from gatewise.study.probes import gradient_through_time

_ARMS = common.MAIN_ARMS | common.DIAGRAM_ARMS
_SUBSET_FRACTION, _NOISE_SCALE, _MISSING_FRACTION, _PROBE_SAMPLE_COUNT = 0.25, 0.5, 0.5, 64
_SYMBOL_COUNT, _MAX_TRAIN_DELAY, _RECALL_SAMPLE_COUNT = 4, 32, 512

ASSUMPTIONS = (
    "The paper gives no test of its qualitative claims. Convergence is the training loss, averaged over the epochs. "
    "Less data is a quarter of the training windows, for as many updates. Gradients are measured at the last layer's "
    "state, half a window back from its end. Noise of half a standard deviation is added to the test windows, or half "
    "of their remaining values are masked.",
    f"Memory is tested on synthetic data: recall one of {_SYMBOL_COUNT} symbols shown up to {_MAX_TRAIN_DELAY} "
    f"steps before the end in training, and {_MAX_TRAIN_DELAY} to {3 * _MAX_TRAIN_DELAY} steps before it in the test.",
)

# Claim: its metric, whether a higher value supports the claim, and the metric's name in the evidence.
_CLAIMS = {
    "converges faster": ("mean_training_loss", False, "mean training loss"),
    "gains more on less data": ("accuracy_lost_to_less_data", False, "accuracy lost"),
    "carries gradients further back": ("log10_gradient_kept", True, "log10 of the gradient kept"),
    "remembers for longer": ("delayed_accuracy", True, "accuracy after a long delay"),
    "stands noise better": ("accuracy_lost_to_noise", False, "accuracy lost"),
    "stands missing values better": ("accuracy_lost_to_missing_values", False, "accuracy lost"),
}


def evaluate_claims(context: ProtocolContext, model: Any, data: Dataset, folds: Folds) -> ProtocolResult:
    """Test each claim in both GRU variants, from one fit of each arm in each fold."""
    splits = [TrialSplit(*fold) for fold in folds] * context.get_seed_count(1)
    trials = run_trials(context, model, _ARMS, data, splits, measure_robustness)
    recall_model = clone(model).set_params(batch_size=32)
    recall_trials = run_trials(context, recall_model, _ARMS, *_make_recall_task(len(splits)), measure_recall)
    rows, claims = trials.make_rows("test_accuracy"), []
    for claim, (metric, higher_is_better, label) in _CLAIMS.items():
        source = recall_trials if metric == "delayed_accuracy" else trials
        rows += source.make_rows(metric)
        for suffix, variant in (("", "Keras's form"), ("_diagram", "the diagram's form")):
            change = source.compute_contrast(f"sst{suffix}", f"standard{suffix}", metric)
            low, high = (change.low, change.high) if higher_is_better else (-change.high, -change.low)
            evidence = f"{label}: {format_difference(*change[:3], as_points='accuracy' in metric)}"
            claims.append(evaluate_claim(f"SST {claim}, in {variant}", evidence, low, high))
    plots = [common.make_loss_plot(trials), _make_gradient_plot(trials)]
    return ProtocolResult(rows, claims, plots, [folds.description, *trials.notes, *recall_trials.notes])


def measure_robustness(model: Any, data: Dataset, split: TrialSplit) -> TrialRecord:
    """Fit `model`, and return its gradient decay and the accuracy lost to less data, noise and missing values."""
    record, test = measure_accuracy(model, data, split), data.take(split.test)
    rng = np.random.default_rng(model.random_state)
    subset = data.take(rng.permutation(split.train)[: round(_SUBSET_FRACTION * len(split.train))])
    noise = _NOISE_SCALE * np.nanstd(data.X[split.train], axis=(0, 1)) * rng.normal(size=test.X.shape)
    scores = {
        "less_data": clone(model).set_params(epochs=round(model.epochs / _SUBSET_FRACTION)).fit(subset).score(test),
        "noise": model.score(test.X + noise, test.y),
        # The seed of the sparsity mask would select the same values again.
        "missing_values": model.score(mask_random_values(test.X, _MISSING_FRACTION, int(rng.integers(2**32))), test.y),
    }
    known_class_indices = np.flatnonzero(np.isin(np.asarray(test.y), model.classes_))
    probe_data = test.take(rng.permutation(known_class_indices)[:_PROBE_SAMPLE_COUNT])
    table = gradient_through_time(model, probe_data.X, probe_data.y)
    norms = table.loc[table["layer"] == table["layer"].max(), "norm"].to_numpy()
    relative_norms = np.maximum(norms / norms[0], np.finfo(np.float32).tiny)
    return record | {
        **{f"accuracy_lost_to_{cause}": record["test_accuracy"] - score for cause, score in scores.items()},
        "mean_training_loss": float(np.mean([epoch["loss"] for epoch in model.history_])),
        "log10_gradient_kept": float(np.log10(relative_norms[len(relative_norms) // 2])),
        "gradients": relative_norms.tolist(),
    }


def measure_recall(model: Any, data: Dataset, split: TrialSplit) -> TrialRecord:
    """Fit `model` on the recall task, and return its test accuracy."""
    return {"delayed_accuracy": measure_accuracy(model, data, split)["test_accuracy"]}


def make_recall_samples(delays: NDArray[np.int64], rng: np.random.Generator) -> tuple[list[Any], NDArray[np.int64]]:
    """Return samples with a one-hot symbol `delays` steps before their end and a noise channel, and the symbols."""
    symbols = rng.integers(_SYMBOL_COUNT, size=len(delays))
    X = np.zeros((len(delays), delays.max() + 1, _SYMBOL_COUNT + 1))
    X[np.arange(len(X)), -1 - delays, symbols] = 1
    X[..., -1] = rng.normal(size=X.shape[:2])
    return list(X), symbols


def _make_recall_task(run_count: int) -> tuple[Dataset, list[TrialSplit]]:
    """Return a task with short delays in the training set and long delays in the test set."""
    rng, count = np.random.default_rng(0), _RECALL_SAMPLE_COUNT
    X_train, y_train = make_recall_samples(rng.integers(_MAX_TRAIN_DELAY, size=count), rng)
    X_test, y_test = make_recall_samples(rng.integers(_MAX_TRAIN_DELAY, 3 * _MAX_TRAIN_DELAY, size=count), rng)
    split = TrialSplit(np.arange(count), np.arange(count, 2 * count))
    return Dataset(X_train + X_test, np.concatenate([y_train, y_test])), [split] * run_count


def _make_gradient_plot(trials: TrialResults) -> PlotSpec:
    table = pd.DataFrame(
        {"layer": arm, "steps_back": steps_back, "norm": norm}
        for arm, records in trials.records.items()
        for record in records
        for steps_back, norm in enumerate(record.get("gradients", []))
    )
    caption = "At the last layer's state, relative to the last step: the median and the range over the folds."
    return PlotSpec("Gradients through time", partial(plot_gradient_through_time, table), caption, 3.5)
