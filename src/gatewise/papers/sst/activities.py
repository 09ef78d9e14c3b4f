"""Table 2: activity recognition on WISDM and UCI-HAR, at 20% sparsity."""

from dataclasses import replace
from functools import partial

import numpy as np

from gatewise.data import Dataset
from gatewise.data.splitting import find_span_overlaps
from gatewise.estimators import SequenceClassifier
from gatewise.papers.context import ProtocolContext
from gatewise.papers.experiments import Experiment
from gatewise.papers.fair import make_fair_folds, run_fair_comparison
from gatewise.papers.results import ProtocolResult
from gatewise.papers.sst import common, qualitative_claims
from gatewise.papers.trials import TrialSplit, run_trials

PUBLISHED = {
    "wisdm": {"test_accuracy": {"standard": 0.9708, "sst": 0.9928}, "train_accuracy": {"standard": 0.995, "sst": 1.0}},
    "uci_har": {"test_accuracy": {"standard": 0.9308, "sst": 0.983}, "train_accuracy": {"standard": 0.99, "sst": 1.0}},
}


def create_classifier(context: ProtocolContext) -> SequenceClassifier:
    """Return the unfitted model."""
    [width] = context.get_widths(64)
    return SequenceClassifier(
        network=common.make_stack_config((width, width), dense_size=width),
        epochs=context.apply_limit("epochs", 50),
        batch_size=128,
        learning_rate=2.5e-3,
        **common.KERAS_CLASSIFIER_PARAMETERS,
    )


def run_published(name: str, context: ProtocolContext) -> ProtocolResult:
    """Test on the official split of the data set `name`, or on a random 20% of its windows if it has none."""
    data, test_indices, _ = context.load_dataset(name)
    if test_indices is None:
        data = context.reduce_dataset(data)
        splits = common.make_random_splits(context, data, 0.2)
        note = "A random 80/20 split of the windows for each run, which puts every subject on both sides. "
        note += _describe_overlap(data, splits[0])
    else:
        data = context.reduce_dataset(replace(data, origins={"is_test": np.isin(np.arange(len(data)), test_indices)}))
        is_test = data.origins["is_test"]
        splits = [TrialSplit(np.flatnonzero(~is_test), np.flatnonzero(is_test))] * common.get_repeat_count(context)
        note = "The official split by subject."
    model = create_classifier(context)
    trials = run_trials(context, model, common.MAIN_ARMS, common.apply_sparsity(context, data), splits)
    return ProtocolResult(
        trials.make_rows("test_accuracy", "train_accuracy", published=PUBLISHED[name]),
        [common.evaluate_published_gain(trials, PUBLISHED[name]["test_accuracy"])],
        [common.make_loss_plot(trials)],
        [note, *trials.notes],
    )


def run_fair(name: str, context: ProtocolContext) -> ProtocolResult:
    """Test on ten folds of whole subjects of the data set `name`."""
    data, model = context.reduce_dataset(context.load_dataset(name).data), create_classifier(context)
    fair = run_fair_comparison(context, model, common.FAIR_ARMS, common.apply_sparsity(context, data))
    return fair.to_result(common.evaluate_fair_claims(fair, PUBLISHED[name]["test_accuracy"]))


def run_claims(name: str, context: ProtocolContext) -> ProtocolResult:
    """Test the paper's qualitative claims on the data set `name`."""
    data, model = context.reduce_dataset(context.load_dataset(name).data), create_classifier(context)
    folds = make_fair_folds(context, data, 10)
    return qualitative_claims.evaluate_claims(context, model, common.apply_sparsity(context, data), folds)


def _describe_overlap(data: Dataset, split: TrialSplit) -> str:
    if find_span_overlaps(data.recording, data.span, np.isin(np.arange(len(data)), split.test))[split.train].any():
        return "Neighbouring windows overlap, so test windows also share steps with training windows."
    return "These windows do not overlap, unlike those of the paper's source; the raw file can show that leak."


def _make_experiment(name: str, title: str, *assumptions: str) -> Experiment:
    protocols = {"published": run_published, "fair": run_fair, "claims": run_claims}
    return Experiment(
        title,
        {protocol: partial(function, name) for protocol, function in protocols.items()},
        {"epochs": 8, "samples": 1200, "width": 32, "length": 80, "seeds": 1, "folds": 3},
        (
            "The network: two GRUs of 64 units and a dense layer of 64; Adam at 0.0025, 50 epochs, batches of 128.",
            *assumptions,
            common.SPARSITY_ASSUMPTION,
            *common.ASSUMPTIONS,
            *qualitative_claims.ASSUMPTIONS,
        ),
    )


WISDM = _make_experiment("wisdm", "WISDM (SST paper, Table 2)")
UCI_HAR = _make_experiment(
    "uci_har", "UCI-HAR (SST paper, Table 2)", "The paper specifies no split, so the official one is used."
)
