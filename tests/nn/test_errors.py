"""Invalid arguments raise an error that states the expected value, and never reach a kernel."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_sequence

import gatewise as gw
from tests.support.layers import BATCH_SIZE, HIDDEN_SIZE, INPUT_SIZE, STEP_COUNT, make_layer

X, H = torch.zeros(STEP_COUNT, BATCH_SIZE, INPUT_SIZE), torch.zeros(1, BATCH_SIZE, HIDDEN_SIZE)
MASK = torch.ones(STEP_COUNT, BATCH_SIZE, dtype=torch.bool)
PACKED = pack_sequence([torch.zeros(3, INPUT_SIZE), torch.zeros(2, INPUT_SIZE)])

INVALID_SETTINGS = [
    ({"input_size": 0}, ValueError, "input_size to be at least 1"),
    ({"hidden_size": -3}, ValueError, "hidden_size to be at least 1"),
    ({"hidden_size": 4.0}, TypeError, "hidden_size to be an integer, got float"),
    ({"num_layers": 0}, ValueError, "num_layers to be at least 1"),
    ({"dropout": 1.5}, ValueError, "dropout to be a probability"),
    ({"dropout": True}, ValueError, "dropout to be a probability"),
    ({"recurrent_dropout": -0.1}, ValueError, "recurrent_dropout to be a probability"),
    ({"gate": "sigmod"}, ValueError, "'sigmod'; expected one of .*squared_sigmoid"),
    ({"candidate": nn.Tanh}, TypeError, r"pass Tanh\(\)"),
    ({"candidate": None}, TypeError, "name, a function or a module, got NoneType"),
    ({"gate": nn.ModuleList([nn.Sigmoid()] * 2)}, ValueError, "each of the 1 layers, got 2"),
    ({"reset": "early"}, ValueError, "'after' or 'before', got 'early'"),
    ({"update": "forget"}, ValueError, "'keep' or 'write', got 'forget'"),
    ({"backend": "fast"}, ValueError, "'auto', 'fused', 'reference'.*got 'fast'"),
]
INVALID_CALLS = {
    "features": ({"input": X[..., :4]}, RuntimeError, r"input_size=5 .*\(7, 3, 4\)"),
    "1-D": ({"input": X[0, 0]}, ValueError, "2-D or 3-D input, got 1-D"),
    "4-D": ({"input": X[None]}, ValueError, "2-D or 3-D input, got 4-D"),
    "no_steps": ({"input": X[:0]}, RuntimeError, "at least one step"),
    "float64": ({"input": X.double()}, ValueError, "torch.float32, got torch.float64"),
    "int32": ({"input": X.int()}, ValueError, "torch.float32, got torch.int32"),
    "device": ({"input": X.to("meta")}, RuntimeError, "device cpu, got meta"),
    "array": ({"input": X.numpy()}, TypeError, "a tensor, got ndarray"),
    "hx_batch": ({"hx": H[:, :2]}, RuntimeError, r"\(1, 3, 19\), got \(1, 2, 19\)"),
    "hx_transposed": ({"hx": H.transpose(0, 1)}, RuntimeError, r"\(1, 3, 19\), got \(3, 1, 19\)"),
    "hx_2-D": ({"hx": H[0]}, RuntimeError, r"\(1, 3, 19\), got \(3, 19\)"),
    "hx_batched": ({"input": X[:, 0], "hx": H[:, :1]}, RuntimeError, r"\(1, 19\), got \(1, 1, 19\)"),
    "hx_dtype": ({"hx": H.double()}, RuntimeError, "hx of dtype torch.float32"),
    "hx_device": ({"hx": H.to("meta")}, RuntimeError, "on cpu, got torch.float32 on meta"),
    "hx_pair": ({"hx": (H, H)}, TypeError, "a tensor, got tuple"),
    "too_long": ({"lengths": [1, 8, 2]}, ValueError, "from 0 to the input's 7 steps, got 1 to 8"),
    "negative": ({"lengths": [1, -1, 2]}, ValueError, "from 0 to the input's 7 steps, got -1 to 2"),
    "too_few": ({"lengths": [1, 2]}, ValueError, "each of the 3 sequences"),
    "one_length": ({"lengths": 2}, ValueError, "each of the 3 sequences"),
    "fractions": ({"lengths": [1.0, 2.5, 3.0]}, TypeError, "integers, got torch.float32"),
    "mask_shape": ({"mask": MASK.T}, ValueError, r"\(7, 3\), got \(3, 7\)"),
    "mask_dtype": ({"mask": MASK.float()}, TypeError, "boolean mask"),
    "both": ({"mask": MASK, "lengths": [1, 2, 3]}, ValueError, "not both"),
    "packed_lengths": ({"input": PACKED, "lengths": [3, 2]}, ValueError, "no lengths or mask"),
    "packed_features": ({"input": PACKED._replace(data=torch.zeros(5, 2))}, RuntimeError, "input_size=5"),
    "packed_hx": ({"input": PACKED, "hx": H}, RuntimeError, r"\(1, 2, 19\), got \(1, 3, 19\)"),
}
WEIGHTS = ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"]


def make_warm_layer(kind="sst", **options):
    """Create a layer and run it once, so that the next call can take the cached-plan path."""
    layer = make_layer(kind, **options)
    layer(X)
    return layer


@pytest.mark.parametrize(
    ("settings", "error", "message"), INVALID_SETTINGS, ids=[str(case[0]) for case in INVALID_SETTINGS]
)
def test_constructor_rejects_invalid_setting(settings, error, message):
    with pytest.raises(error, match=message):
        gw.nn.GRU(**{"input_size": INPUT_SIZE, "hidden_size": HIDDEN_SIZE, **settings})


@pytest.mark.parametrize(("size", "message"), [(-1, "at least 0"), (HIDDEN_SIZE, "smaller than hidden_size=19")])
def test_lstm_rejects_invalid_proj_size(size, message):
    with pytest.raises(ValueError, match=message):
        gw.nn.LSTM(INPUT_SIZE, HIDDEN_SIZE, proj_size=size)


@pytest.mark.parametrize("name", ["gate", "candidate", "backend"])
def test_setattr_rejects_unknown_name(name):
    with pytest.raises(ValueError, match="one of"):
        setattr(make_layer(), name, "nonesuch")


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize(("arguments", "error", "message"), INVALID_CALLS.values(), ids=INVALID_CALLS)
def test_forward_rejects_invalid_arguments(backend, arguments, error, message):
    layer = make_warm_layer(backend=backend)
    with pytest.raises(error, match=f"expected.*{message}"):
        layer(**{"input": X, **arguments})


@pytest.mark.parametrize("hx", [H, (H,), (H, H, H), (H, None), torch.stack([H, H])], ids=range(5))
def test_lstm_requires_pair_of_states(hx):
    with pytest.raises(TypeError, match=r"pair of tensors \(h_0, c_0\)"):
        make_warm_layer("lstm")(X, hx)


@pytest.mark.parametrize("layers", [1, 3])
def test_forward_rejects_state_with_wrong_layer_count(layers):
    with pytest.raises(RuntimeError, match=r"expected hx of shape \(2, 3, 19\)"):
        make_warm_layer(num_layers=2)(X, H.repeat(layers, 1, 1))


@pytest.mark.parametrize(
    "sizes", [[2, 2, 2], [2, 1], [1, 2, 2], [3, 2, 0], [6, -1], [], [[2, 2, 1]], [2.0, 2, 1]], ids=str
)
def test_forward_rejects_malformed_batch_sizes(sizes):
    with pytest.raises(ValueError, match="add up to the 5 packed rows"):
        make_warm_layer()(PackedSequence(PACKED.data, torch.tensor(sizes)))


@pytest.mark.parametrize("order", [[0], [0, 1, 1], [0, 5]], ids=str)
def test_forward_rejects_malformed_sorted_indices(order):
    packed = PackedSequence(PACKED.data, PACKED.batch_sizes, torch.tensor(order), torch.tensor([0, 1]))
    with pytest.raises((RuntimeError, ValueError, IndexError), match=r"expected|out of"):
        make_warm_layer()(packed, H[:, :2])


@pytest.mark.parametrize("name", WEIGHTS)
@pytest.mark.parametrize("change", [lambda weight: weight[1:], lambda weight: weight[None]], ids=["fewer", "reshaped"])
def test_forward_rejects_weight_of_wrong_shape(name, change):
    layer = make_warm_layer()
    setattr(layer, name, nn.Parameter(change(getattr(layer, name).data)))
    with pytest.raises(RuntimeError, match=rf"expected {name} of shape \(57"):
        layer(X)


@pytest.mark.parametrize("name", WEIGHTS)
def test_forward_rejects_missing_weight(name):
    layer = make_warm_layer()
    setattr(layer, name, None)
    with pytest.raises(RuntimeError, match=f"expected {name} of shape .*, got None"):
        layer(X)


def test_forward_rejects_weight_of_wrong_dtype():
    layer = make_warm_layer()
    layer.weight_hh_l0.data = layer.weight_hh_l0.data.half()
    with pytest.raises(RuntimeError, match=r"float32.*float16"):
        layer(X)


def test_forward_rejects_beta_of_wrong_size():
    layer = make_warm_layer("trained")
    layer.candidate.beta.data = torch.ones(HIDDEN_SIZE - 1)
    with pytest.raises(RuntimeError, match="18"):
        layer(X)


CORRUPTIONS = {
    "shrunk": lambda tensor: setattr(tensor, "data", tensor.data[:0]),
    "half": lambda tensor: setattr(tensor, "data", tensor.data.half()),
    "freed": lambda tensor: tensor.untyped_storage().resize_(0),
}


@pytest.mark.parametrize("corrupt", CORRUPTIONS.values(), ids=CORRUPTIONS)
@pytest.mark.parametrize("name", ["input", "weight_ih_l0", "weight_hh_l0", "candidate.beta"])
def test_backward_rejects_tensor_replaced_after_forward(name, corrupt):
    layer, x = make_layer("trained"), X.clone().requires_grad_()
    output, _ = layer(x)
    corrupt(x if name == "input" else layer.get_parameter(name))
    with pytest.raises(RuntimeError, match="expected"):
        output.sum().backward()


def test_backward_rejects_weight_modified_in_place():
    layer = make_layer()
    output, _ = layer(X)
    nn.init.zeros_(layer.weight_hh_l0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def test_backward_rejects_tensor_truncated_by_saved_tensor_hook():
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, lambda tensor: tensor[:1]):
        output, _ = make_layer()(X)
    with pytest.raises(RuntimeError, match="expected"):
        output.sum().backward()
