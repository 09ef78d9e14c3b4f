import pytest
import torch
from torch.nn import functional as F

from gatewise.networks import Activations, NetworkSpec, RecurrentConfig, build_network


@pytest.mark.parametrize(("bidirectional", "num_layers", "stride"), [(True, 1, 1), (True, 2, 3), (False, 1, 4)])
def test_padded_batch_matches_torch_gru_on_each_sample(bidirectional, num_layers, stride):
    config = RecurrentConfig(5, num_layers, bidirectional, dense_size=7, stride=stride)
    network = build_network(NetworkSpec(config, (10, 2), 3, reset="after", update="keep"))
    native = torch.nn.GRU(2 * stride, 5, num_layers, bidirectional=bidirectional)
    layers = [layer.state_dict() for layer in network.recurrent]
    native.load_state_dict({k.replace("l0", f"l{n}"): v for n, layer in enumerate(layers) for k, v in layer.items()})
    x, lengths = torch.randn(4, 10, 2), torch.tensor([10, 1, 7, 8])

    expected = []
    for sample, length in zip(x, lengths, strict=True):
        steps = [F.pad(frames.flatten(), (0, 2 * stride - frames.numel())) for frames in sample[:length].split(stride)]
        expected.append(network.output(network.dense(native(torch.stack(steps))[0].mean(dim=0))))

    torch.testing.assert_close(network(x, lengths), torch.stack(expected), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(network(x[:1])[0], expected[0], atol=1e-4, rtol=1e-4)


def test_initial_squared_tanh_outputs_do_not_vanish():
    network = build_network(NetworkSpec(RecurrentConfig(), (50, 3), 2, Activations.from_preset("sst")))
    hidden = []
    network.output.register_forward_pre_hook(lambda _, inputs: hidden.extend(inputs))
    network(torch.randn(16, 50, 3))
    assert hidden[0].square().mean().sqrt() > 0.1


def test_last_pooling_matches_torch_lstm_final_states():
    network = build_network(NetworkSpec(RecurrentConfig(5, pooling="last"), (10, 2), 3, cell="lstm"))
    native = torch.nn.LSTM(2, 5, bidirectional=True)
    native.load_state_dict(network.recurrent[0].state_dict())
    x, lengths = torch.randn(3, 10, 2), torch.tensor([4, 10, 1])
    expected = [native(sample[:length])[1][0].flatten() for sample, length in zip(x, lengths, strict=True)]
    torch.testing.assert_close(network.encode_input(x, lengths), torch.stack(expected), atol=1e-5, rtol=1e-4)


def build_reference_network(config, **keywords):
    """Build a network on the reference back end, which compiles no kernel."""
    network = build_network(NetworkSpec(config, (9, 2), 3, **keywords))
    for layer in network.recurrent:
        layer.backend = "reference"
    return network


@pytest.mark.parametrize(("cell", "pooling"), [("gru", "last"), ("lstm", "mean"), ("mopgru", "last")])
def test_advance_state_matches_forward_on_prefix(cell, pooling):
    config = RecurrentConfig((5, 3), bidirectional=False, pooling=pooling, batch_norm=True, dropout=0.5)
    network, x = build_reference_network(config, cell=cell).eval(), torch.randn(2, 9, 2)
    state = torch.zeros(2, network.state_size)
    for start, stop in [(0, 1), (1, 6), (6, 9)]:
        outputs, state = network.advance_state(x[:, start:stop], state)
        torch.testing.assert_close(outputs, network(x[:, :stop]))


def test_advance_state_rejects_non_causal_network():
    with pytest.raises(ValueError, match="causal=True"):
        build_reference_network(RecurrentConfig()).advance_state(torch.zeros(1, 1, 2), torch.zeros(1, 64))


def test_padding_does_not_affect_batch_norm_or_max_pool():
    network = build_reference_network(RecurrentConfig((4, 3), batch_norm=True, max_pool=2))
    x, lengths = torch.randn(3, 9, 2), torch.tensor([9, 3, 1])
    torch.testing.assert_close(network(F.pad(x, (0, 0, 0, 6), value=50), lengths), network(x, lengths))
    individual_outputs = [network.eval()(sample[None, :length]) for sample, length in zip(x, lengths, strict=True)]
    torch.testing.assert_close(network(x, lengths), torch.cat(individual_outputs))


def test_flatten_pooling_concatenates_dense_outputs_of_each_step():
    config = RecurrentConfig((4, 2), bidirectional=False, dense_size=7, max_pool=2, pooling="flatten")
    network, x = build_reference_network(config), torch.randn(2, 9, 2)
    steps = x
    for layer in network.recurrent:
        steps = F.max_pool1d(layer(steps)[0].mT, 2, ceil_mode=True).mT
    torch.testing.assert_close(network(x), network.output(network.dense(steps).flatten(1)))
    with pytest.raises(ValueError, match="must have 9 steps"):
        network(x[:, :8])
