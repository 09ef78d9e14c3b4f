import copy
import io
import warnings
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import gatewise as gw

LAYERS = {
    "gru": partial(nn.GRU, 4, 4),
    "gru_stack": partial(nn.GRU, 4, 5, 2, batch_first=True, bidirectional=True),
    "gru_no_bias": partial(nn.GRU, 4, 5, bias=False),
    "lstm": partial(nn.LSTM, 4, 5, 2),
    "lstm_projected": partial(nn.LSTM, 4, 5, proj_size=3, dtype=torch.float64),
    "gru_cell": partial(nn.GRUCell, 4, 5),
    "lstm_cell": partial(nn.LSTMCell, 4, 5, bias=False),
}


class Tagger(nn.Module):
    def __init__(self, rnn=None):
        super().__init__()
        self.embed = nn.Linear(4, 4)
        self.rnn = nn.GRU(4, 4) if rnn is None else rnn
        self.head = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2))

    def forward(self, x):
        return self.head(self.rnn(self.embed(x))[0])


class Chain(nn.ModuleList):
    def forward(self, x):
        for layer in self:
            x = layer(x)[0]
        return x


class DoubledGRU(nn.GRU):
    def forward(self, x):
        output, state = super().forward(x)
        return 2 * output, state


def make_input(model):
    shape = (3, 4) if isinstance(model, nn.RNNCellBase) else (6, 3, 4)
    return torch.randn(shape, dtype=next(model.parameters()).dtype)


def compute_outputs_and_gradients(model, x):
    model.zero_grad()
    x = x.clone().requires_grad_()
    outputs = tree_leaves(model(x))
    sum(output.sin().sum() for output in outputs).backward()
    return outputs, x.grad, {name: parameter.grad for name, parameter in model.named_parameters()}


def assert_same_function(converted, original):
    x = make_input(original)
    assert_close(
        compute_outputs_and_gradients(converted, x), compute_outputs_and_gradients(original, x), rtol=1e-4, atol=2e-5
    )


def convert_and_verify(model):
    converted = gw.convert(model)
    assert not any(isinstance(module, nn.RNNBase | nn.RNNCellBase) for module in converted.modules())
    assert list(converted.state_dict()) == list(model.state_dict())
    assert_close(converted.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert_same_function(converted, model)
    return converted


def call_without_warnings(function, *args, **kwargs):
    """Call a deprecated torch function that existing models still use."""
    with warnings.catch_warnings(action="ignore"):
        return function(*args, **kwargs)


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_convert_replaces_top_level_layer(make):
    layer = make()
    assert type(convert_and_verify(layer)) is getattr(gw.nn, type(layer).__name__)


def test_convert_replaces_nested_layers_with_fused_ones():
    converted = convert_and_verify(Tagger(Chain([nn.LSTM(4, 6), nn.GRU(6, 4)])))
    assert type(converted) is Tagger
    assert converted.rnn[0].explain_backend(torch.zeros(2, 1, 4)).startswith("fused")


def test_convert_supports_packed_input_and_initial_state():
    layer = nn.GRU(4, 5, bidirectional=True)
    packed = pack_sequence([torch.randn(steps, 4) for steps in (2, 5, 3)], enforce_sorted=False)
    state = torch.randn(2, 3, 5)
    assert_close(gw.convert(layer)(packed, state), layer(packed, state))


def test_convert_keeps_dropout_without_second_warning():
    assert gw.convert(call_without_warnings(nn.GRU, 4, 4, dropout=0.3)).dropout == 0.3
    converted, x = gw.convert(nn.GRU(4, 4, 2, dropout=0.5)), torch.randn(6, 3, 4)
    assert not torch.equal(converted(x)[0], converted(x)[0])


def test_convert_preserves_original_and_random_state():
    model = Tagger()
    before, description, random_state = copy.deepcopy(model.state_dict()), repr(model), torch.get_rng_state()
    converted = gw.convert(model, gate="nipuna", replace={nn.ReLU: "nipuna"})
    assert torch.equal(torch.get_rng_state(), random_state)
    with torch.no_grad():
        for parameter in converted.parameters():
            parameter.zero_()
    assert repr(model) == description
    assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_convert_preserves_tied_weights():
    model = Chain([nn.GRU(4, 4), nn.GRU(4, 4), nn.Linear(4, 12)])
    model[0].weight_hh_l0 = model[1].weight_hh_l0 = model[1].weight_ih_l0 = model[2].weight
    converted = convert_and_verify(model)
    assert converted[0].weight_hh_l0 is converted[1].weight_hh_l0 is converted[1].weight_ih_l0 is converted[2].weight


def test_convert_preserves_shared_storage():
    model = Chain([nn.GRU(4, 4), nn.Linear(4, 4)])
    model[1].weight.data = model[0].weight_hh_l0.data[4:8].T
    converted = convert_and_verify(model)
    converted[0].weight_hh_l0.data.zero_()
    assert not converted[1].weight.any()
    assert model[1].weight.all()


def test_convert_preserves_gradient_flow_through_weight_view():
    model = Chain([nn.GRU(4, 4), nn.Linear(4, 4)])
    del model[1].weight
    model[1].weight = model[0].weight_hh_l0[4:8].T
    convert_and_verify(model)


def test_convert_preserves_identity_of_shared_layer():
    layer = nn.GRU(4, 4)
    model = Chain([layer, layer])
    model.unregistered, model.step = [layer], layer.flatten_parameters
    converted = convert_and_verify(model)
    assert converted[0] is converted[1] is converted.unregistered[0] is converted.step.__self__


def test_convert_preserves_frozen_weights_and_training_modes():
    model = Tagger(nn.GRU(4, 4, 2, dropout=0.5))
    model.rnn.weight_hh_l0.requires_grad_(False)
    model.rnn.eval()
    converted = convert_and_verify(model)
    assert [name for name, weight in converted.named_parameters() if not weight.requires_grad] == ["rnn.weight_hh_l0"]
    model.head[1].eval()
    converted = gw.convert(model, gate="nipuna", replace={nn.ReLU: "nipuna"})
    assert not any(module.training for module in (*converted.rnn.modules(), converted.head[1]))
    assert converted.training
    assert converted.head[0].training


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_convert_returns_trainable_copy_in_any_grad_mode(mode):
    model = Tagger()
    with mode():
        converted = gw.convert(model)
    assert_same_function(converted, model)


@pytest.mark.parametrize("activation", ["nipuna", gw.nn.NIPUNA()], ids=["name", "module"])
@pytest.mark.parametrize(("device", "dtype"), [("cpu", torch.float64), ("cpu", torch.bfloat16), ("meta", torch.half)])
def test_convert_gives_new_modules_model_dtype_and_device(activation, device, dtype):
    converted = gw.convert(Tagger().to(device, dtype), gate=activation, replace={nn.ReLU: activation})
    assert {(weight.device.type, weight.dtype) for weight in converted.parameters()} == {(device, dtype)}
    assert converted(torch.zeros(2, 1, 4, device=device, dtype=dtype)).dtype == dtype


def test_convert_gives_activation_dtype_of_preceding_layer():
    model = nn.Sequential(nn.ReLU(), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4).double(), nn.Sequential(nn.ReLU()))
    converted = gw.convert(model, replace={nn.ReLU: "nipuna"})
    betas = converted[0].beta, converted[2].beta, converted[4][0].beta
    assert [beta.dtype for beta in betas] == [torch.float32, torch.float32, torch.float64]


def test_convert_preserves_module_hooks():
    model, hook_calls = Tagger(), []
    model.rnn.register_forward_pre_hook(lambda _, args, kwargs: ((2 * args[0],), kwargs), with_kwargs=True)
    model.rnn.register_full_backward_hook(lambda _, gradients, __: (3 * gradients[0],))
    model.rnn.register_load_state_dict_pre_hook(lambda module, *_: hook_calls.append(module))
    model.handle = model.rnn.register_forward_hook(lambda _, __, result: (result[0] + 1, result[1]))
    converted = convert_and_verify(model)
    converted.load_state_dict(model.state_dict())
    assert hook_calls == [converted.rnn]
    converted.handle.remove()
    assert model.rnn._forward_hooks
    assert not converted.rnn._forward_hooks


def test_convert_preserves_parameter_hooks_and_attributes():
    model = Tagger()
    weight = model.rnn.weight_hh_l0
    weight.register_hook(lambda gradient: 2 * gradient)
    weight.register_post_accumulate_grad_hook(lambda parameter: setattr(parameter, "grad", parameter.grad + 1))
    weight.no_decay = True
    converted = gw.convert(model.requires_grad_(False))
    assert converted.rnn.weight_hh_l0.no_decay
    assert_same_function(converted.requires_grad_(), model.requires_grad_())


def test_convert_preserves_user_attributes():
    layer = nn.LSTM(4, 4)
    layer.notes, layer.norm, layer.start = ["pretrained"], nn.LayerNorm(4), nn.Parameter(torch.ones(4))
    layer.register_buffer("calls", torch.tensor(7))
    layer.register_buffer("scratch", torch.ones(2), persistent=False)
    converted = convert_and_verify(layer)
    assert converted.notes == layer.notes
    assert converted.notes is not layer.notes
    assert_close(converted.scratch, layer.scratch)


REPARAMETRIZATIONS = {
    "custom": lambda layer, name: parametrize.register_parametrization(layer, name, nn.Tanh()),
    "orthogonal": parametrizations.orthogonal,
    "weight_norm": parametrizations.weight_norm,
    "spectral_norm": parametrizations.spectral_norm,
    "old_weight_norm": nn.utils.weight_norm,
    "old_spectral_norm": nn.utils.spectral_norm,
    "pruning": partial(prune.l1_unstructured, amount=0.5),
}


@pytest.mark.parametrize("has_run", [False, True], ids=["fresh", "has_run"])
@pytest.mark.parametrize("apply", REPARAMETRIZATIONS.values(), ids=REPARAMETRIZATIONS)
@pytest.mark.parametrize(("kind", "name"), [("gru", "weight_hh_l0"), ("lstm_cell", "weight_hh")])
def test_convert_preserves_reparametrized_weights(kind, name, apply, has_run):
    layer = LAYERS[kind]()
    call_without_warnings(apply, layer, name)
    if has_run:
        compute_outputs_and_gradients(layer, make_input(layer))
    before = copy.deepcopy(layer.state_dict())
    # In training, each read of a weight would advance a spectral norm's estimate.
    converted = gw.convert(layer)
    assert_close([layer.state_dict(), converted.state_dict()], [before, before], rtol=0, atol=0)
    converted = convert_and_verify(layer.eval())
    for model in (layer, converted):
        torch.optim.SGD(model.parameters(), lr=0.01).step()
    assert_same_function(converted, layer)


def test_convert_copies_parametrizations():
    model = Tagger()
    parametrizations.weight_norm(model.rnn, "weight_hh_l0")
    parametrizations.weight_norm(model.embed)
    converted = gw.convert(model)
    with parametrize.cached():
        assert converted.embed.weight is not model.embed.weight
    parametrize.remove_parametrizations(converted.rnn, "weight_hh_l0")
    parametrize.remove_parametrizations(converted.embed, "weight")
    assert type(converted.rnn) is gw.nn.GRU
    x = make_input(model)
    assert_close(converted(x), model(x))


def test_convert_copies_gradients_and_non_leaf_tensors():
    model = Tagger()
    prune.l1_unstructured(model.embed, "weight", amount=0.5)
    output, state = model.rnn(make_input(model))
    model.memory = {"states": [state]}
    output.sum().backward()
    converted = gw.convert(model)
    assert_close(converted.memory["states"], [state])
    assert state.grad_fn is not None
    assert_close(converted.rnn.weight_hh_l0.grad, model.rnn.weight_hh_l0.grad)
    assert converted.rnn.weight_hh_l0.grad.data_ptr() != model.rnn.weight_hh_l0.grad.data_ptr()
    assert_same_function(converted, model)


def test_convert_keeps_lazy_modules_uninitialized():
    model = nn.Sequential(nn.LazyLinear(4), nn.ReLU(), nn.GRU(4, 4))
    assert gw.convert(model, replace={nn.ReLU: "nipuna"})(torch.zeros(2, 1, 7))[0].shape == (2, 1, 4)
    assert model[0].has_uninitialized_params()


def test_convert_drops_compiled_call_of_original():
    layer = nn.GRU(4, 4)
    layer._compiled_call_impl = lambda *_: pytest.fail("the original was called")
    gw.convert(layer)(torch.zeros(2, 1, 4))


def test_convert_rejects_distributed_data_parallel():
    wrapper = object.__new__(nn.parallel.DistributedDataParallel)
    with pytest.raises(TypeError, match=r"convert model\.module, then wrap"):
        gw.convert(wrapper)


def test_convert_returns_picklable_model():
    model, file = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.GRU(4, 4)), io.BytesIO()
    converted = gw.convert(model, replace={nn.ReLU: "nipuna"})
    torch.save(converted, file)
    file.seek(0)
    assert_same_function(torch.load(file, weights_only=False), converted)


@pytest.mark.parametrize("gate", ["squared_sigmoid", gw.functional.squared_sigmoid, gw.nn.SquaredSigmoid()])
@pytest.mark.parametrize("kind", ["GRU", "LSTM", "GRUCell", "LSTMCell"])
def test_convert_sets_gate(kind, gate):
    layer, expected = getattr(nn, kind)(4, 5), getattr(gw.nn, kind)(4, 5, gate="squared_sigmoid", backend="reference")
    expected.load_state_dict(layer.state_dict())
    x = make_input(layer)
    assert_close(
        compute_outputs_and_gradients(gw.convert(layer, gate=gate), x), compute_outputs_and_gradients(expected, x)
    )


def test_convert_sets_gate_of_gatewise_layer_and_keeps_other_settings():
    settings = {"candidate": "softsign", "backend": "reference"}
    layer, expected = gw.nn.SSTGRU(4, 5, **settings), gw.nn.SSTGRU(4, 5, gate="hard_sigmoid", **settings)
    expected.load_state_dict(layer.state_dict())
    converted = gw.convert(layer, gate="hard_sigmoid")
    assert repr(converted) == repr(expected)
    assert_same_function(converted, expected)
    assert type(layer.gate) is gw.nn.SquaredSigmoid


def test_convert_creates_trainable_gate_for_each_layer():
    model, template = Chain([nn.GRU(4, 4, 2), nn.GRU(4, 4)]), gw.nn.NIPUNA(beta=2.0)
    for gate, count in (("nipuna", 3), (template, 2)):
        _, _, gradients = compute_outputs_and_gradients(gw.convert(model, gate=gate), make_input(model))
        assert sum(bool(gradient.any()) for name, gradient in gradients.items() if "beta" in name) == count
    assert template.beta.grad is None


@pytest.mark.parametrize("activation", ["tanh", torch.tanh, nn.Tanh()], ids=["name", "function", "module"])
def test_convert_replaces_activation(activation):
    model = Tagger()
    expected = copy.deepcopy(model)
    expected.head[1] = nn.Tanh()
    assert_same_function(gw.convert(model, replace={nn.ReLU: activation}), expected)


@pytest.mark.parametrize("activation", ["nipuna", gw.nn.NIPUNA()], ids=["name", "module"])
def test_convert_creates_activation_with_hooks_for_each_use(activation):
    relu, hook_calls = nn.ReLU(), []
    model = nn.Sequential(relu, relu, nn.ReLU())
    model.unregistered = [relu]
    model.handle = relu.register_forward_hook(lambda module, *_: hook_calls.append(module))
    relu.register_full_backward_hook(lambda *_: hook_calls.append("backward"))
    converted = gw.convert(model, replace={nn.ReLU: activation})
    assert len(list(converted.parameters())) == 3
    assert converted.unregistered[0] is converted[0]
    converted(torch.randn(4, requires_grad=True)).sum().backward()
    assert hook_calls == [converted[0], converted[1], "backward", "backward"]
    converted.handle.remove()
    assert not converted[0]._forward_hooks


def test_convert_replaces_top_level_activation():
    assert type(gw.convert(nn.ReLU(), replace={nn.ReLU: "nipuna"})) is gw.nn.NIPUNA


def test_convert_does_not_replace_replacement():
    converted = gw.convert(nn.Sequential(nn.ReLU(), nn.Tanh()), replace={nn.ReLU: "tanh", nn.Tanh: "relu"})
    assert list(map(type, converted)) == [nn.Tanh, nn.ReLU]


def test_convert_replaces_pruned_activation():
    activation, x = prune.identity(nn.PReLU(), "weight"), torch.randn(4)
    assert_close(gw.convert(activation, replace={nn.PReLU: "tanh"})(x), x.tanh())


def test_convert_does_not_replace_inside_cells_and_parametrizations():
    model = nn.ModuleList([nn.GRU(4, 4), gw.nn.GRU(4, 4), nn.Linear(4, 4), nn.Tanh()])
    parametrize.register_parametrization(model[2], "weight", nn.Tanh())
    converted = gw.convert(model, replace={nn.Tanh: "relu"})
    assert [name for name, module in converted.named_modules() if type(module) is nn.ReLU] == ["3"]


def make_transformer(activation):
    return call_without_warnings(
        nn.Transformer, 4, 2, 2, 2, 8, dropout=0.0, activation=activation, batch_first=True
    ).eval()


@pytest.mark.parametrize("padding", [None, torch.arange(3) >= torch.tensor([[3], [2]])], ids=["full", "padded"])
def test_convert_disables_transformer_fast_path(padding):
    model, expected, x = make_transformer(nn.ReLU()), make_transformer(torch.tanh), torch.randn(2, 3, 4)
    expected.load_state_dict(model.state_dict())
    model.encoder.layers[1].activation = model.encoder.layers[0].activation
    converted = gw.convert(model, replace={nn.ReLU: "tanh"})
    with torch.no_grad():
        assert_close(converted(x, x, src_key_padding_mask=padding), expected(x, x, src_key_padding_mask=padding))
    assert model.encoder.use_nested_tensor


def test_convert_preserves_decoder_layer_activation():
    model = nn.ModuleList([nn.GRU(4, 4), nn.TransformerDecoderLayer(4, 2, 8, dropout=0.0, activation=nn.GELU())])
    x = torch.randn(3, 2, 4)
    assert_close(gw.convert(model)[1](x, x), model[1](x, x))


def make_layer_with_attribute(name, value):
    layer = nn.GRU(4, 4)
    setattr(layer, name, value)
    return layer


def make_quantized_layer():
    return torch.ao.quantization.quantize_dynamic(Chain([nn.GRU(4, 4)]), {nn.GRU})[0]


class ScriptedParent(torch.jit.ScriptModule):
    """A `ScriptModule` compiles its submodules to TorchScript."""

    def __init__(self):
        super().__init__()
        self.tagger = Tagger()


UNSUPPORTED_LAYERS = {
    "subclass of GRU.*inherit from gatewise.nn.GRU": partial(DoubledGRU, 4, 4),
    "forward was overwritten": partial(make_layer_with_attribute, "forward", lambda x: (2 * x, None)),
    "attribute 'gate'": lambda: make_layer_with_attribute("gate", nn.Linear(4, 4)),
    "attribute 'update'": partial(make_layer_with_attribute, "update", 3),
    "TorchScript": lambda: ScriptedParent().tagger,
    "quantized": make_quantized_layer,
}


@pytest.mark.parametrize(("reason", "make"), UNSUPPORTED_LAYERS.items(), ids=list(UNSUPPORTED_LAYERS))
def test_convert_skips_unsupported_layer_with_warning(reason, make):
    model = Chain([nn.GRU(4, 4), call_without_warnings(make)])
    with pytest.warns(UserWarning, match=rf"model\.1 was not converted: .*{reason}"):
        converted = gw.convert(model)
    assert list(map(type, converted)) == [gw.nn.GRU, type(model[1])]
    if reason == "quantized":
        x = make_input(model)
        assert_close(converted[1](x), model[1](x))
    else:
        assert_same_function(converted, model)
    with pytest.raises(ValueError, match=f"nothing to convert.*{reason}"):
        gw.convert(model[1])


def test_convert_replaces_activation_subclass_only_if_listed():
    model = nn.Sequential(nn.Hardtanh(), nn.ReLU6())
    with pytest.warns(UserWarning, match="ReLU6 is a subclass of Hardtanh.*name it in replace"):
        assert type(gw.convert(model, replace={nn.Hardtanh: "tanh"})[1]) is nn.ReLU6
    assert type(gw.convert(model, replace={nn.Hardtanh: "tanh", nn.ReLU6: "elu"})[1]) is nn.ELU


def test_convert_warns_about_unused_argument():
    with pytest.warns(UserWarning, match="replace matched no module"):
        gw.convert(nn.GRU(4, 4), replace={nn.ReLU: "nipuna"})
    with pytest.warns(UserWarning, match="gate was not used"):
        gw.convert(nn.ReLU(), gate="squared_sigmoid", replace={nn.ReLU: "nipuna"})


@pytest.mark.parametrize("model", [nn.Linear(4, 4), nn.RNN(4, 4), gw.nn.GRU(4, 4)], ids=["linear", "rnn", "converted"])
def test_convert_raises_if_nothing_matches(model):
    with pytest.raises(ValueError, match=r"nothing to convert.*expected torch's GRU, LSTM, GRUCell or LSTMCell"):
        gw.convert(model, replace={nn.ELU: "nipuna"})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"model": {}}, TypeError, "expected model to be a torch.nn.Module, got dict"),
        ({"gate": "sigmod"}, ValueError, "unknown activation 'sigmod'; expected one of sigmoid"),
        ({"gate": nn.Sigmoid}, TypeError, r"pass Sigmoid\(\) instead"),
        ({"replace": []}, TypeError, "expected replace to be a mapping"),
        ({"replace": {"relu": "nipuna"}}, TypeError, "expected the keys of replace to be module classes"),
        ({"replace": {nn.ReLU(): "nipuna"}}, TypeError, "expected the keys of replace to be module classes"),
        ({"replace": {nn.GRU: "nipuna"}}, ValueError, "expected the keys of replace to be activations"),
        ({"replace": {nn.ELU: None}}, TypeError, "expected an activation's name, a function or a module"),
    ],
)
def test_convert_rejects_invalid_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        gw.convert(**{"model": Tagger(), **arguments})
