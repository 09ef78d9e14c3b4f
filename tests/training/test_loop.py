import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss

from gatewise.data import as_sequences
from gatewise.networks import Network, NetworkSpec, RecurrentConfig
from gatewise.training import DivergenceError, Examples, Objective, TrainingConfig, run_inference, train_network


class LinearOfSum(Network):
    def __init__(self, channels):
        super().__init__(NetworkSpec(RecurrentConfig(), (1, channels), 1))
        self.linear = nn.Linear(channels, 1)
        self.batches = []

    def forward(self, x, lengths):
        self.batches.append(x)
        if lengths is not None:
            x = x * (torch.arange(x.shape[1]) < lengths[:, None])[..., None]
        return self.linear(x.nansum(dim=1))[:, 0]


def compute_squared_errors(outputs, targets):
    return (outputs - targets) ** 2


def fit_network(network, X, y, loss=compute_squared_errors, epochs=2, learning_rate=0.1):
    config = TrainingConfig(epochs, batch_size=8, learning_rate=learning_rate, weight_decay=0)
    targets = torch.as_tensor(y, dtype=torch.float32)
    return train_network(network, Examples(as_sequences(X), targets), Objective(loss), config, np.random.default_rng(0))


def test_train_network_recovers_linear_map():
    X = np.random.default_rng(0).normal(size=(32, 1, 2))
    network = LinearOfSum(2)
    fit_network(network, X, X[:, 0] @ [2, -1] + 0.5, epochs=50)
    assert [*network.linear.weight[0].tolist(), network.linear.bias.item()] == pytest.approx([2, -1, 0.5], abs=1e-2)
    assert not network.training


def test_train_network_shuffles_each_epoch_into_even_batches():
    network = LinearOfSum(1)
    fit_network(network, np.arange(17)[:, None], np.zeros(17))
    network.batches.pop()  # The check on the final weights.
    assert [len(batch) for batch in network.batches] == [6, 6, 5] * 2
    first, second = torch.cat(network.batches).view(2, 17).tolist()
    assert sorted(first) == sorted(second) == list(range(17))
    assert first != second


def test_train_network_reports_mean_loss_per_sample():
    X, y = torch.randn(17, 4, 2), torch.randn(17)
    network = LinearOfSum(2)
    loss = pytest.approx(mse_loss(network(X, None), y).item())
    assert fit_network(network, X.numpy(), y, learning_rate=0) == [
        {"epoch": 1, "loss": loss},
        {"epoch": 2, "loss": loss},
    ]


@pytest.mark.parametrize(
    "loss",
    [lambda outputs, _: outputs.sum() * torch.inf, lambda outputs, _: (outputs * 0).sqrt().sum()],
    ids=["loss", "last gradient"],
)
def test_divergence_error_recommends_lower_learning_rate(loss):
    with pytest.raises(DivergenceError, match=r"diverged in epoch 1.*learning_rate below 0\.1"):
        fit_network(LinearOfSum(1), np.ones((4, 1)), np.zeros(4), loss, epochs=1)


def compute_learning_rates(peak, steps, schedule="cosine"):
    config = TrainingConfig(1, 1, peak, 0, schedule=schedule)
    return [config.compute_learning_rate(step, steps) for step in range(steps)]


def test_train_network_raises_for_finite_exploding_loss():
    config = TrainingConfig(3, 8, 50, 0, "sgd", max_gradient_norm=None)
    examples = Examples(torch.ones(4, 1, 1), torch.zeros(4))
    with pytest.raises(DivergenceError, match="exploded"):
        train_network(LinearOfSum(1), examples, Objective(compute_squared_errors), config, np.random.default_rng(0))


def test_train_network_fits_weighted_mean():
    network = LinearOfSum(1)
    examples = Examples(torch.zeros(3, 1, 1), torch.tensor([0.0, 1, 4]), torch.tensor([5.0, 2, 1]))
    train_network(
        network, examples, Objective(compute_squared_errors), TrainingConfig(200, 8, 0.1, 0), np.random.default_rng(0)
    )
    assert network.linear.bias.item() == pytest.approx(6 / 8, abs=1e-3)


def test_learning_rate_warms_up_then_decays():
    rates = compute_learning_rates(2.0, 100)
    assert len(rates) == 100
    assert rates[:10] == pytest.approx(np.linspace(0.2, 2, 10))
    assert rates[10:] == sorted(rates[10:], reverse=True)
    assert rates[55] == pytest.approx(1)
    assert 0 < rates[-1] < 0.01
    assert compute_learning_rates(2.0, 1) == [2.0]
    assert compute_learning_rates(2.0, 3, "constant") == [2.0] * 3


def test_run_inference_preserves_order_and_batches_by_length():
    samples = [np.ones((length, 1)) for length in (3, 40_000, 1, 9000, 2, 3)]
    network = LinearOfSum(1)
    expected = network.linear(torch.tensor([[float(len(sample))] for sample in samples]))[:, 0]
    torch.testing.assert_close(run_inference(network, as_sequences(samples)), expected)
    assert [batch.shape[:2] for batch in network.batches] == [(1, 40_000), (1, 9000), (4, 3)]


def test_train_network_splits_batch_by_length_with_same_update(monkeypatch):
    random = np.random.default_rng(0)
    X, y = [random.normal(size=(length, 1)) / length for length in (20_000, *[5] * 7)], random.normal(size=8)
    split, whole = LinearOfSum(1), LinearOfSum(1)
    whole.load_state_dict(split.state_dict())
    split_history = fit_network(split, X, y)
    assert max(batch.numel() for batch in split.batches) == 20_000
    monkeypatch.setattr("gatewise.networks.batching._MAX_PADDING_FACTOR", 100)
    assert [epoch["loss"] for epoch in fit_network(whole, X, y)] == pytest.approx(
        [epoch["loss"] for epoch in split_history]
    )
    assert max(batch.numel() for batch in whole.batches) == 160_000
    torch.testing.assert_close(split.state_dict(), whole.state_dict())
