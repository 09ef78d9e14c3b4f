"""Shared by the NIPUNA paper's experiments: the baselines, plain training, the official split, and accuracy claims."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gatewise.estimators import ImageClassifier
from gatewise.kernels.ops.activation import apply_activation
from gatewise.networks import ImageConfig
from gatewise.nn.activations import register_activation
from gatewise.papers.context import ProtocolContext
from gatewise.papers.datasets import PaperDataset
from gatewise.papers.fair import FairComparison
from gatewise.papers.results import Claim, evaluate_claim
from gatewise.papers.tables import format_difference
from gatewise.papers.trials import IndexArray, TrialResults


def compute_swish(x: Tensor, beta: Tensor) -> Tensor:
    """Return ``x * sigmoid(beta * x)``."""
    return x * torch.sigmoid(beta * x)


class TrainableSwish(nn.Module):
    """Swish with a trainable beta that starts at 1. It runs on a fused kernel, as `NIPUNA` does."""

    def __init__(self) -> None:
        super().__init__()
        self.beta = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        return apply_activation(compute_swish, x, self.beta)


def register_arms(labels: Iterable[str], **modules: nn.Module) -> dict[str, str]:
    """Return each label's activation name. `modules` are registered, because only named activations are cached."""
    for label, module in modules.items():
        register_activation(f"nipuna_paper_{label}", module)
    return {label: f"nipuna_paper_{label}" if label in modules else label for label in labels}


def create_plain_classifier(network: ImageConfig, **parameters: Any) -> ImageClassifier:
    """Return a classifier without the library's regularisation, schedule or calibration, as the paper names none."""
    parameters |= {"weight_decay": 0, "label_smoothing": 0, "schedule": "constant", "max_gradient_norm": None}
    return ImageClassifier(network=network, calibrate=False, check_range=False, **parameters)


def make_official_split(context: ProtocolContext, dataset: PaperDataset) -> tuple[IndexArray, IndexArray]:
    """Return the shuffled train and test indices. The sample limit applies to each separately."""
    is_test = np.isin(np.arange(len(dataset.data)), np.asarray(dataset.test_indices))
    train, test = (
        np.random.default_rng(context.seed).permutation(np.flatnonzero(mask)) for mask in (~is_test, is_test)
    )
    return train[: context.apply_limit("samples", len(train))], test[: context.apply_limit("samples", len(test))]


def evaluate_accuracy_claim(claim: str, results: TrialResults | FairComparison, baselines: Iterable[str]) -> Claim:
    """Test whether NIPUNA's test accuracy exceeds that of the best of `baselines`."""
    best = max(baselines, key=lambda arm: np.nan_to_num(results.get_values(arm)).mean())
    gain = results.compute_contrast("nipuna", best)
    evidence = f"NIPUNA against {best}: {format_difference(*gain[:3], as_points=True)}"
    return evaluate_claim(claim, evidence, gain.low, gain.high)
