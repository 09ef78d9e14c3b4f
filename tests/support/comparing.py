"""Small models and comparisons, and the fixtures that tests/comparison and tests/parallel share."""

import numpy as np
import pytest
import torch

import gatewise as gw
from gatewise.networks import RecurrentConfig
from gatewise.nn import activations

TINY_CONFIG = RecurrentConfig(hidden_size=8, dense_size=8, bidirectional=False)
GATE_POWER = 2


def compute_powered_sigmoid(x):
    """An activation that pickle sends by reference, and that reads a global."""
    return torch.sigmoid(x) ** GATE_POWER


def make_tiny_model(estimator_type=gw.SequenceClassifier, **parameters):
    return estimator_type(**{"network": TINY_CONFIG, "epochs": 5, "learning_rate": 0.03} | parameters)


def run_small_comparison(data, model=None, **arguments):
    """Run four fits, scored by log loss so that any change to a fit changes its score."""
    defaults = {"cv": 2, "n_seeds": 1, "scoring": "neg_log_loss", "verbose": False}
    return gw.compare(model or make_tiny_model(epochs=2), **data | defaults | arguments)


@pytest.fixture(autouse=True)
def isolated_registry(monkeypatch):
    """Undo each test's calls of `register_activation`."""
    monkeypatch.setattr(activations, "_factories", dict(activations._factories))


@pytest.fixture
def fit_calls(monkeypatch):
    """Every call of a classifier's `fit` in this process, as (model, X, y, keywords)."""
    calls, fit = [], gw.SequenceClassifier.fit

    def record_fit(model, X, y=None, **keywords):
        calls.append((model, X, y, keywords))
        return fit(model, X, y, **keywords)

    monkeypatch.setattr(gw.SequenceClassifier, "fit", record_fit)
    return calls


@pytest.fixture
def labelled_samples():
    """120 samples of 10 subjects, in two classes that differ in the mean of the first channel."""
    y = np.arange(120) % 2
    X = np.random.default_rng(0).normal(size=(120, 6, 2)).astype(np.float32)
    X[:, :, 0] += 2 * y[:, None]
    return {"X": X, "y": np.array(["sit", "run"])[y], "groups": np.arange(120) // 12}
