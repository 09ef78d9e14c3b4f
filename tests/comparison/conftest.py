import numpy as np
import pytest

import gatewise as gw
from gatewise.nn import activations


@pytest.fixture(autouse=True)
def _own_names(monkeypatch):
    """What a test registers must not reach the next one."""
    monkeypatch.setattr(activations, "_factories", dict(activations._factories))


@pytest.fixture
def fitted(monkeypatch):
    """Every call of a classifier's `fit` in this process, as (model, X, y, keywords)."""
    calls, fit = [], gw.SequenceClassifier.fit

    def spy(model, X, y=None, **keywords):
        calls.append((model, X, y, keywords))
        return fit(model, X, y, **keywords)

    monkeypatch.setattr(gw.SequenceClassifier, "fit", spy)
    return calls


@pytest.fixture
def walks():
    """120 samples of 10 subjects in two classes, which the mean of the first channel tells apart."""
    y = np.arange(120) % 2
    X = np.random.default_rng(0).normal(size=(120, 6, 2)).astype(np.float32)
    X[:, :, 0] += 2 * y[:, None]
    return {"X": X, "y": np.array(["sit", "run"])[y], "groups": np.arange(120) // 12}
