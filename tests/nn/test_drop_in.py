"""With default arguments, the layers are equivalent to torch's."""

import inspect

import pytest
import torch
from torch.nn.utils.rnn import PackedSequence, pack_sequence

import gatewise as gw
from tests.support.compare import (
    DOUBLE_TOLERANCE,
    assert_close,
    assert_equal,
    call_with_seed,
    flatten_tensors,
    run_forward_backward,
)
from tests.support.layers import HIDDEN_SIZE, INPUT_SIZE, STEP_COUNT, make_call, make_input, make_layer_pair, make_state

DEEP = {"num_layers": 2, "bidirectional": True}
OPTIONS = {
    "plain": {},
    "batch_first": {"batch_first": True},
    "no_bias": {"bias": False},
    "bidirectional": {"bidirectional": True},
    "three_layers": {"num_layers": 3},
    "combined": {**DEEP, "bias": False, "batch_first": True},
}

parametrize_names = pytest.mark.parametrize("name", ["GRU", "LSTM"])
parametrize_options = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
parametrize_backends = pytest.mark.parametrize("backend", ["fused", "reference"])


@parametrize_names
@parametrize_options
def test_initial_weights_match_torch(name, options):
    layer, native = make_layer_pair(name, **options)
    assert list(layer.state_dict()) == list(native.state_dict())
    assert_equal(layer.state_dict(), native.state_dict())
    assert_equal(layer.all_weights, native.all_weights)


@parametrize_names
def test_reset_parameters_matches_torch(name):
    layer, native = make_layer_pair(name, **DEEP)
    for module in (layer, native):
        torch.manual_seed(5)
        module.reset_parameters()
    assert_equal(layer.state_dict(), native.state_dict())


@parametrize_names
def test_positional_arguments_and_attributes_match_torch(name):
    arguments = (INPUT_SIZE, HIDDEN_SIZE, 2, False, True, 0.25, True, *([4] if name == "LSTM" else []))
    layer, native = getattr(gw.nn, name)(*arguments), getattr(torch.nn, name)(*arguments)
    settings = set(inspect.signature(torch.nn.RNNBase).parameters) - {"mode", "device", "dtype"}
    assert {key: getattr(layer, key) for key in settings} == {key: getattr(native, key) for key in settings}


@parametrize_names
@parametrize_options
@parametrize_backends
@pytest.mark.parametrize("has_state", [False, True])
def test_outputs_and_gradients_match_torch(name, options, backend, has_state):
    layer, native = make_layer_pair(name, backend, **options)
    x, hx = make_input(layer), make_state(layer) if has_state else None
    assert_close(run_forward_backward(layer, x, hx), run_forward_backward(native.double(), x, hx))


@parametrize_names
@parametrize_backends
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("has_state", [False, True])
def test_unbatched_input_matches_torch(name, backend, batch_first, has_state):
    layer, native = make_layer_pair(name, backend, batch_first=batch_first, **DEEP)
    x, hx = torch.randn(STEP_COUNT, INPUT_SIZE), make_state(layer, None) if has_state else None
    assert_close(run_forward_backward(layer, x, hx), run_forward_backward(native.double(), x, hx))


@parametrize_names
@parametrize_backends
@pytest.mark.parametrize("lengths", [[6, 4, 4, 1], [2, 6, 1, 4]], ids=["sorted", "unsorted"])
def test_packed_sequence_matches_torch(name, backend, lengths):
    layer, native = make_layer_pair(name, backend, **DEEP)
    x = pack_sequence([torch.randn(length, INPUT_SIZE) for length in lengths], enforce_sorted=lengths[0] == 6)
    hx = make_state(layer, len(lengths))
    output, _ = layer(x, hx)
    assert isinstance(output, PackedSequence)
    assert_equal(output[1:], native(x, hx)[0][1:])
    assert_close(run_forward_backward(layer, x, hx), run_forward_backward(native.double(), x, hx))


@parametrize_names
@pytest.mark.parametrize(("training", "batch_first"), [(True, False), (True, True), (False, False)])
def test_dropout_masks_match_torch(name, training, batch_first):
    layer, native = make_layer_pair(name, num_layers=3, dropout=0.4, batch_first=batch_first)
    call = make_call(layer)
    assert_close(
        call_with_seed(run_forward_backward, layer.train(training), **call),
        call_with_seed(run_forward_backward, native.double().train(training), **call),
    )


def test_dropout_with_one_layer_warns():
    with pytest.warns(UserWarning, match="num_layers=1"):
        gw.nn.GRU(INPUT_SIZE, HIDDEN_SIZE, dropout=0.5)


@pytest.mark.filterwarnings("ignore:LSTM with projections is not supported with oneDNN")  # Torch's layer emits it.
@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("padding", ["none", "packed"])
@pytest.mark.parametrize("options", [{}, DEEP, {"bias": False}], ids=["plain", "deep", "no_bias"])
def test_proj_size_matches_torch(options, padding, backend):
    layer, native = make_layer_pair("LSTM", backend, proj_size=4, **options)
    assert list(layer.state_dict()) == list(native.state_dict())
    call = make_call(layer, padding=padding)
    assert_close(run_forward_backward(layer, **call), run_forward_backward(native.double(), **call))


@parametrize_names
@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("padding", ["none", "packed"])
@pytest.mark.parametrize("options", [{}, OPTIONS["combined"]], ids=["plain", "combined"])
def test_float64_matches_torch(name, backend, padding, options):
    layer, native = make_layer_pair(name, backend, dtype=torch.float64, **options)
    call = make_call(layer, padding=padding)
    assert_close(run_forward_backward(layer, **call), run_forward_backward(native, **call), DOUBLE_TOLERANCE)


@parametrize_names
def test_state_dict_is_interchangeable_with_torch(name):
    layer, native = make_layer_pair(name, **DEEP)
    x = make_input(layer)
    for source, destination in ((layer, native), (native, layer)):
        source.reset_parameters()
        destination.load_state_dict(source.state_dict())
        layer.flatten_parameters()
        assert_close(flatten_tensors(layer(x)), flatten_tensors(native(x)))


@parametrize_names
def test_empty_batch_matches_torch(name):
    layer, native = make_layer_pair(name, **DEEP)
    x = make_input(layer, batch=0)
    assert_equal(run_forward_backward(layer, x), run_forward_backward(native.double(), x))


@parametrize_names
def test_meta_device_shapes_match_torch(name):
    layer, native = make_layer_pair(name, "auto", device="meta", **DEEP)
    x = make_input(layer).to("meta")
    assert [t.shape for t in flatten_tensors(layer(x))] == [t.shape for t in flatten_tensors(native(x))]


@parametrize_names
@pytest.mark.parametrize("batch_first", [False, True])
def test_outputs_are_contiguous(name, batch_first):
    layer, _ = make_layer_pair(name, batch_first=batch_first, bidirectional=True)
    assert all(tensor.is_contiguous() for tensor in flatten_tensors(layer(make_input(layer))))


@pytest.mark.parametrize("name", ["GRU", "SSTGRU", "MOPGRU", "LSTM"])
def test_layers_do_not_subclass_rnn_base(name):
    assert not issubclass(getattr(gw.nn, name), torch.nn.RNNBase)
