"""Shared by the SST paper's experiments: Keras defaults, the arms, sparsity, and claims of a gain in accuracy."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection import ShuffleSplit

from gatewise.comparison.statistics import Contrast
from gatewise.data import Dataset
from gatewise.data.sparsity import mask_random_values
from gatewise.networks import RecurrentConfig
from gatewise.papers.context import ProtocolContext
from gatewise.papers.fair import FairComparison
from gatewise.papers.results import Claim, PlotSpec, evaluate_claim
from gatewise.papers.tables import format_difference
from gatewise.papers.trials import TrialResults, TrialSplit
from gatewise.report.curves import plot_learning_curves

SPARSITY = 0.2

KERAS_PARAMETERS: dict[str, Any] = {
    "reset": "after",
    "update": "keep",
    "weight_decay": 0.0,
    "schedule": "constant",
    "max_gradient_norm": None,
    "check_range": False,
}
"""Estimator parameters for Keras's GRU variant and plain Adam, without the range check."""
KERAS_CLASSIFIER_PARAMETERS: dict[str, Any] = KERAS_PARAMETERS | {"label_smoothing": 0.0, "calibrate": False}
"""The same for a classifier, with plain cross-entropy and uncalibrated probabilities."""
DIAGRAM_PARAMETERS = {"reset": "before", "update": "write"}
"""The GRU variant in the paper's Figure 2."""

MAIN_ARMS = {name: {"activation": name} for name in ("standard", "sst")}
ABLATION_ARMS = {name: {"activation": name} for name in ("sst_gates", "sst_head", "shifted", "relu")}
DIAGRAM_ARMS = {f"{name}_diagram": arm | DIAGRAM_PARAMETERS for name, arm in MAIN_ARMS.items()}
FAIR_ARMS = MAIN_ARMS | ABLATION_ARMS | DIAGRAM_ARMS

ASSUMPTIONS = (
    "Arms use Keras's GRU variant, as the paper's text does, unless their names end in _diagram.",
    "Inputs are standardised on the training set, and weights have torch's initialisation, not Keras's.",
)
SPARSITY_ASSUMPTION = "Sparsity is one seeded mask over 20% of the values, in training and test data, after scaling."

make_stack_config = partial(RecurrentConfig, bidirectional=False, pooling="last", layer_norm=False)
"""Builds the config of a plain network: recurrent layers, then dense layers on the final state."""


def apply_sparsity(context: ProtocolContext, data: Dataset) -> Dataset:
    """Return `data` with the fraction `SPARSITY` of its values or samples masked."""
    return replace(data, X=mask_random_values(data.X, SPARSITY, context.seed, whole_samples=context.sparse_samples))


def get_repeat_count(context: ProtocolContext) -> int:
    """Return the number of runs. The paper reports one, and the default of three gives a standard deviation."""
    return context.get_seed_count(3, full_count=1)


def make_random_splits(context: ProtocolContext, data: Dataset, test_fraction: float) -> list[TrialSplit]:
    """Return a random split of the samples for each run, which ignores subjects and overlaps."""
    splitter = ShuffleSplit(get_repeat_count(context), test_size=test_fraction, random_state=context.seed)
    return [TrialSplit(*indices) for indices in splitter.split(np.arange(len(data)))]


def evaluate_published_gain(results: TrialResults | FairComparison, published: Mapping[str, float]) -> Claim:
    """Test the gain between the two `published` test accuracies, of which the first is the baseline's."""
    (baseline, baseline_accuracy), (arm, accuracy) = published.items()
    gain = accuracy - baseline_accuracy
    return _evaluate_gain(f"SST gains {100 * gain:.1f} points", results.compute_contrast(arm, baseline), gain)


def evaluate_fair_claims(fair: FairComparison, published: Mapping[str, float], prefix: str = "") -> list[Claim]:
    """Test the published gain in both GRU variants, and ST against ReLU in the arms whose names have `prefix`."""
    baseline_accuracy, accuracy = published.values()
    main_claim = evaluate_published_gain(fair, published)
    dense_gain = fair.compute_contrast(f"{prefix}sst_head", f"{prefix}relu")
    diagram_gain = fair.compute_contrast("sst_diagram", "standard_diagram")
    return [
        main_claim,
        _evaluate_gain(f"{main_claim.claim} in the diagram's GRU", diagram_gain, accuracy - baseline_accuracy),
        _evaluate_gain("ST beats ReLU in the dense layers", dense_gain),
    ]


def make_loss_plot(trials: TrialResults, column: str = "loss") -> PlotSpec:
    """Return the learning curves of `column`, which is "loss" or "val_loss"."""
    title = "Training loss" if column == "loss" else "Validation loss"
    return PlotSpec(title, partial(plot_learning_curves, trials.curves, column), "The median over the runs.")


def _evaluate_gain(claim: str, gain: Contrast, claimed_gain: float = 0.0) -> Claim:
    return evaluate_claim(claim, format_difference(*gain[:3], as_points=True), gain.low, gain.high, claimed_gain)
