"""The layers under torch's tools for modules: parametrizations, copies, pickles and optimizers."""

import copy
import io
import pickle

import pytest
import torch
from torch.nn.utils import parametrizations, prune

import gatewise as gw
from tests.support.activations import cubed_sigmoid
from tests.support.compare import assert_close, assert_equal, call_with_seed, make_reference_layer, run_forward_backward
from tests.support.layers import make_call, make_input, make_layer, make_layer_pair, parametrize_layer_kinds

REPARAMETRIZATIONS = {
    "weight_norm": parametrizations.weight_norm,
    "spectral_norm": parametrizations.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
    "pruning": lambda layer, name: prune.l1_unstructured(layer, name, 0.5),
    "hook_weight_norm": torch.nn.utils.weight_norm,
}


@pytest.mark.parametrize("reparametrize", REPARAMETRIZATIONS.values(), ids=REPARAMETRIZATIONS)
@pytest.mark.parametrize("name", ["GRU", "LSTM"])
@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated:FutureWarning")
def test_parametrized_weight_trains_as_in_torch(name, reparametrize):
    def train_layer(layer):
        layer(x)
        reparametrize(layer, "weight_hh_l0").eval()
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            layer(x)[0].square().mean().backward()
            optimizer.step()
        return run_forward_backward(layer, x)

    layer, native = make_layer_pair(name)
    x = make_input(layer)
    assert_close(call_with_seed(train_layer, layer), call_with_seed(train_layer, native))


def test_parametrized_beta_matches_reference():
    layer = make_layer("trained")
    torch.nn.utils.parametrize.register_parametrization(layer.candidate, "beta", torch.nn.Softplus())
    call = make_call(layer)
    assert_close(run_forward_backward(layer, **call), run_forward_backward(make_reference_layer(layer), **call))


def copy_with_torch_save(layer):
    torch.save(layer, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer)), copy_with_torch_save]
)
@pytest.mark.parametrize(("kind", "options"), [("trained", {}), ("lstm", {}), ("sst", {"gate": cubed_sigmoid})])
def test_copy_of_warm_layer_is_equal_and_independent(duplicate, kind, options):
    layer = make_layer(kind, **options)
    call = make_call(layer)
    expected, copied = run_forward_backward(layer, **call), duplicate(layer)
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)
    assert_equal(run_forward_backward(copied, **call), expected)


def test_float64_round_trip_preserves_results():
    layer = make_layer("trained", backend="auto")
    call = make_call(layer)
    expected = run_forward_backward(layer, **call)
    assert_close(expected, run_forward_backward(layer.double(), **call))
    assert_equal(run_forward_backward(layer.float(), **call), expected)


def test_meta_layer_loads_state_dict():
    source, layer = make_layer("trained"), make_layer("trained", device="meta")
    layer.load_state_dict(source.state_dict(), assign=True)
    call = make_call(layer)
    assert_equal(run_forward_backward(layer, **call), run_forward_backward(source, **call))


@parametrize_layer_kinds
def test_training_trajectory_matches_reference(kind):
    def train_layer(layer, x):
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.5, momentum=0.9)
        for _ in range(15):
            optimizer.zero_grad()
            (layer(x)[0] - x[..., :1].tanh()).square().mean().backward()
            optimizer.step()
        return dict(layer.state_dict())

    layer = make_layer(kind)
    reference, x = make_reference_layer(layer), make_input(layer)
    assert_close(train_layer(layer, x), train_layer(reference, x.double()))


def test_repr_shows_non_default_arguments():
    text = repr(gw.nn.SSTGRU(9, 64, 2, batch_first=True, candidate=cubed_sigmoid))
    for part in ("SSTGRU", "9, 64", "num_layers=2", "batch_first=True", "reset='before'", "cubed_sigmoid"):
        assert part in text
    assert "bidirectional" not in text
