"""Figures 4 to 6: seven activations in a dense network on Fashion-MNIST, and the fraction of dead units."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from gatewise.data import Dataset
from gatewise.estimators import ImageClassifier
from gatewise.networks import ImageConfig
from gatewise.papers.context import ProtocolContext
from gatewise.papers.datasets import load_dataset
from gatewise.papers.experiments import Experiment
from gatewise.papers.fair import FairComparison, run_fair_comparison
from gatewise.papers.nipuna import common
from gatewise.papers.nipuna.cost import measure_cost
from gatewise.papers.results import Claim, PlotSpec, ProtocolResult, evaluate_claim
from gatewise.papers.tables import format_difference
from gatewise.papers.trials import TrialRecord, TrialResults, TrialSplit, measure_accuracy, run_trials
from gatewise.report.curves import plot_learning_curves
from gatewise.report.histograms import plot_histograms
from gatewise.study.probes import activation_histograms, gradient_histograms, saturation

ACTIVATIONS = ("relu", "sigmoid", "tanh", "leaky_relu", "elu", "swish", "nipuna")
PUBLISHED = {"sigmoid": 0.1, "tanh": 0.8759, "relu": 0.8862, "leaky_relu": 0.8892, "elu": 0.8727, "swish": 0.8873}
"""The test accuracies of the University of Amsterdam's activation tutorial, whose setup matches the figures."""

_VALIDATION_FRACTION = 1 / 6


def measure_layer_statistics(model: Any, data: Dataset, split: TrialSplit) -> TrialRecord:
    """Fit `model`, and return its accuracies, its initial gradients, and its trained activations and dead units."""
    train, learning_rate, epochs = data.take(split.train), model.learning_rate, model.epochs
    batch = data.take(split.train[:256])
    # A learning rate of 0 keeps the initial weights of this seed.
    gradients = gradient_histograms(model.set_params(learning_rate=0, epochs=1).fit(batch), batch, batch.y)
    record = measure_accuracy(model.set_params(learning_rate=learning_rate, epochs=epochs), data, split)
    layers, outputs = saturation(model, train), activation_histograms(model, data.take(split.train[:1024]))
    return record | {
        "dead_share": float(np.average(layers["dead"], weights=layers["units"])),
        "gradients": gradients.to_dict("list"),
        "activations": outputs[outputs["layer"].isin(layers["layer"])].to_dict("list"),
    }


def run_published(context: ProtocolContext) -> ProtocolResult:
    """Draw the three figures on the official split."""
    trials = _run_official_trials(context, ACTIVATIONS, context.get_seed_count(3, full_count=1))
    plot_accuracy = partial(plot_learning_curves, trials.curves, "val_accuracy")
    plots = [
        *_make_histograms(trials, "gradients", "Figure 4", "Gradient", "Untrained weights by layer, on 256 images."),
        PlotSpec("Figure 5: validation accuracy", plot_accuracy, "The median over the seeds.", 3.6),
        *_make_histograms(trials, "activations", "Figure 6", "Activation", "Trained hidden layers, on 1,024 images."),
    ]
    notes = ["The paper prints no accuracy for these figures, so the published ones are the tutorial's.", *trials.notes]
    rows = trials.make_rows("test_accuracy", "train_accuracy", "dead_share", published={"test_accuracy": PUBLISHED})
    claims = [_evaluate_sigmoid_claim(trials), *_evaluate_accuracy_claims(trials, "ReLU", "Swish")]
    return ProtocolResult(rows, claims, plots, notes)


def run_fair(context: ProtocolContext) -> ProtocolResult:
    """Cross-validate on the pooled training and test images."""
    data = context.reduce_dataset(load_dataset("fashion_mnist", context.data_path).data)
    model = _create_classifier(context, early_stopping=True, validation_fraction=_VALIDATION_FRACTION)
    fair = run_fair_comparison(context, model, _register_arms(ACTIVATIONS), data)
    return fair.to_result(_evaluate_accuracy_claims(fair, "ReLU", "Swish"))


def run_claims(context: ProtocolContext) -> ProtocolResult:
    """Test the claims on dead units and on computational cost."""
    trials = _run_official_trials(context, ("relu", "nipuna"), context.get_seed_count(3))
    relu, nipuna = (trials.get_values(arm, "dead_share").mean() for arm in trials.records)
    gain = trials.compute_contrast("relu", "nipuna", "dead_share")
    evidence = (
        f"{relu:.1%} of ReLU's are dead, {nipuna:.1%} of NIPUNA's: {format_difference(*gain[:3], as_points=True)}"
    )
    claim = evaluate_claim("NIPUNA leaves fewer dead units than ReLU", evidence, gain.low, gain.high)
    note = (
        "A hidden unit of the trained network is dead if it is saturated at its lower bound for every training image: "
        "ReLU's input is never above 0, or NIPUNA's is always below -1 with an output within 0.1 of 0."
    )
    cost = measure_cost()
    return ProtocolResult(
        [*trials.make_rows("dead_share", "test_accuracy"), *cost.rows],
        [claim, *cost.claims, *_evaluate_accuracy_claims(trials, "ReLU")],
        notes=[note, *trials.notes, *cost.notes],
    )


def _create_classifier(context: ProtocolContext, **parameters: Any) -> ImageClassifier:
    widths = context.get_widths(512, 256, 256, 128)
    network = ImageConfig(
        (), widths, dropout=0, dense_dropout=0, dense_batch_norm=False, initialization="torch", scaling="range"
    )
    epochs = context.apply_limit("epochs", 50)
    return common.create_plain_classifier(
        network, optimizer="sgd", learning_rate=0.01, batch_size=256, epochs=epochs, patience=7, **parameters
    )


def _register_arms(labels: tuple[str, ...]) -> dict[str, str]:
    return common.register_arms(labels, leaky_relu=nn.LeakyReLU(0.1))


def _run_official_trials(context: ProtocolContext, labels: tuple[str, ...], seed_count: int) -> TrialResults:
    dataset = load_dataset("fashion_mnist", context.data_path)
    remainder, test = common.make_official_split(context, dataset)
    validation, train = np.split(remainder, [max(round(_VALIDATION_FRACTION * len(remainder)), 1)])
    splits, model = [TrialSplit(train, test, validation)] * seed_count, _create_classifier(context, monitor="accuracy")
    return run_trials(context, model, _register_arms(labels), dataset.data, splits, measure_layer_statistics)


def _make_histograms(trials: TrialResults, key: str, title: str, xlabel: str, caption: str) -> list[PlotSpec]:
    plots = []
    for arm, (record, *_) in trials.records.items():
        if record:
            table = pd.DataFrame(record[key])
            table["layer"] = [f"layer {index + 1}" for index in table["layer"].factorize()[0]]
            plots.append(PlotSpec(f"{title}: {arm}", partial(plot_histograms, table, xlabel=xlabel), caption, 2.2))
    return plots


def _evaluate_sigmoid_claim(trials: TrialResults) -> Claim:
    best_accuracy = trials.get_values("sigmoid").max()
    evidence = f"its best run scores {best_accuracy:.2%}, where chance is 10%"
    # Chance plus three standard errors for this test set size.
    is_chance = best_accuracy < 0.1 + 3 * np.sqrt(0.1 * 0.9 / len(trials.splits[0].test))
    return Claim("The sigmoid network does no better than chance", evidence, "holds" if is_chance else "does not hold")


def _evaluate_accuracy_claims(results: TrialResults | FairComparison, *baselines: str) -> list[Claim]:
    return [
        common.evaluate_accuracy_claim(f"NIPUNA is more accurate than {name}", results, [name.lower()])
        for name in baselines
    ]


EXPERIMENT = Experiment(
    "NIPUNA's Figures 4 to 6: seven activations on Fashion-MNIST",
    {"published": run_published, "fair": run_fair, "claims": run_claims},
    quick_limits={"epochs": 4, "samples": 6000, "seeds": 1, "folds": 2},
    assumptions=(
        "The paper gives no setup for these figures. They match the University of Amsterdam's activation tutorial, so "
        "this is its network (784-512-256-256-128-10), with its Swish (beta fixed at 1) and leaky ReLU (slope 0.1).",
        "As in the tutorial, training stops after 7 epochs without a higher validation accuracy. The fair protocol "
        "monitors the loss instead, and cross-validates on the pooled training and test images.",
    ),
)
