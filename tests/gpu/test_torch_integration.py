"""Selection of the Triton back end, and its integration with autograd, autocast, compilation and CUDA graphs."""

import pytest
import torch

import gatewise as gw
from gatewise.kernels import dispatch
from gatewise.kernels.tracing.activation import trace_activation
from gatewise.kernels.tracing.fingerprint import Function
from tests.support.activations import Spike
from tests.support.compare import (
    assert_close,
    assert_equal,
    call_with_seed,
    flatten_tensors,
    make_reference_layer,
    run_forward_backward,
)
from tests.support.gpu import DEVICE, SHARDED_HIDDEN_SIZE, make_call, make_layer, record_launches, requires_gpu
from tests.support.layers import HIDDEN_SIZE, INPUT_SIZE


def test_launches_do_not_depend_on_batch_size_or_length():
    layer, launch_sequences = make_layer(bidirectional=True), []
    for steps, batch, padding in [(1, 1, "none"), (9, 2, "none"), (4, 3, "lengths")]:
        with record_launches() as kernels:
            run_forward_backward(layer, **make_call(layer, steps, batch, padding))
        launch_sequences.append(kernels)
    assert launch_sequences[0]
    assert launch_sequences[0] == launch_sequences[1] == launch_sequences[2]


def test_explain_backend_reports_triton():
    layer = make_layer()
    assert layer.explain_backend(make_call(layer)["x"]).startswith("triton: ")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"dtype": torch.float64}, "not torch.float64"),
        ({"proj_size": 3}, "proj_size"),
        ({"gate": lambda x: x.softmax(-1)}, "softmax"),
    ],
)
def test_forced_triton_backend_raises_for_unsupported_layer(options, reason):
    layer = make_layer("lstm", **options)
    x = torch.randn(2, 2, INPUT_SIZE, device=DEVICE, dtype=options.get("dtype"))
    with pytest.raises(RuntimeError, match=reason):
        layer(x)
    assert layer.explain_backend(x).startswith('none, as backend="triton" raises')


class AddShift(torch.autograd.Function):
    @staticmethod
    def forward(_, x, shift):
        return x + shift

    @staticmethod
    def backward(_, gradient):
        return gradient, gradient.sum()


def test_trace_activation_rejects_device_parameter_of_custom_function():
    shift = torch.ones((), device="meta" if DEVICE == "cpu" else DEVICE, requires_grad=True)
    with pytest.raises(RuntimeError, match="a custom backward"):
        trace_activation(Function(lambda x: AddShift.apply(x, shift)), 2, HIDDEN_SIZE)
    graph, _ = trace_activation(Function(lambda x: Spike.apply(x + shift)), 2, HIDDEN_SIZE)
    assert graph.parameters[0].gradient is graph.gradient


@pytest.mark.parametrize("loss", [lambda output, _: output.sum(), lambda _, final: final.square().sum()])
def test_backward_accepts_partial_loss_and_strided_input(loss):
    layer, x = make_layer(), torch.randn(INPUT_SIZE, 2, 8, device=DEVICE).permute(2, 1, 0)[::2]
    assert_close(
        run_forward_backward(layer, x, loss=loss), run_forward_backward(make_reference_layer(layer), x, loss=loss)
    )


def test_backward_is_repeatable_with_frozen_weights():
    layer = make_layer().requires_grad_(False)
    x = make_call(layer)["x"].requires_grad_()
    loss = layer(x)[0].square().sum()
    first, second = (torch.autograd.grad(loss, x, retain_graph=True) for _ in range(2))
    assert_equal(first, second)
    assert_close(first, torch.autograd.grad(make_reference_layer(layer)(x.double())[0].square().sum(), x))


def test_backward_ignores_later_writes_to_lengths():
    layer, lengths = make_layer(), torch.tensor([4, 2], device=DEVICE)
    x = make_call(layer)["x"]
    expected = run_forward_backward(
        make_reference_layer(layer), x, lengths=lengths, loss=lambda output, _: output.sum()
    )
    assert_close(
        run_forward_backward(layer, x, lengths=lengths, loss=lambda output, _: (lengths.fill_(1), output.sum())[1]),
        expected,
    )


def test_double_backward_matches_reference():
    def compute_penalty_gradient(module, x):
        x = x.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(module(x)[0].square().sum(), x, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), [module.weight_hh_l0])

    layer = make_layer("trained")
    x = make_call(layer)["x"]
    assert_close(compute_penalty_gradient(layer, x), compute_penalty_gradient(make_reference_layer(layer), x.double()))


def test_lstm_cell_matches_torch():
    cell = call_with_seed(gw.nn.LSTMCell, INPUT_SIZE, HIDDEN_SIZE, backend="triton").to(DEVICE)
    torch_module, x = (
        call_with_seed(torch.nn.LSTMCell, INPUT_SIZE, HIDDEN_SIZE).to(DEVICE),
        torch.randn(3, INPUT_SIZE, device=DEVICE),
    )
    assert_close(run_forward_backward(cell, x), run_forward_backward(torch_module, x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Emitted by torch when it imports its compiler.
def test_torch_compile_launches_kernels_without_graph_break():
    layer = make_layer("trained", bidirectional=True)
    call = make_call(layer, padding="lengths")
    expected = run_forward_backward(layer, **call)
    layer.compile(fullgraph=True, backend="aot_eager")
    with record_launches() as kernels:
        assert_equal(run_forward_backward(layer, **call), expected)
    assert kernels


@requires_gpu
@pytest.mark.parametrize(
    ("name", "hidden_size", "options", "expected_backend"),
    [
        ("GRU", HIDDEN_SIZE, {}, "torch"),
        ("GRU", HIDDEN_SIZE, {"backend": "fused"}, "triton"),
        ("LSTM", HIDDEN_SIZE, {"bidirectional": True, "backend": "triton"}, "triton"),
        ("LSTM", HIDDEN_SIZE, {"proj_size": 4}, "torch"),
        ("GRU", HIDDEN_SIZE, {"dtype": torch.float64}, "torch"),
    ],
)
def test_standard_layer_matches_cudnn(name, hidden_size, options, expected_backend):
    layer = call_with_seed(getattr(gw.nn, name), INPUT_SIZE, hidden_size, **options).cuda()
    torch_options = {key: value for key, value in options.items() if key != "backend"}
    torch_module = call_with_seed(getattr(torch.nn, name), INPUT_SIZE, hidden_size, **torch_options).cuda()
    x = torch.randn(9, 70, INPUT_SIZE, device="cuda", dtype=options.get("dtype"))
    assert layer.explain_backend(x).startswith(expected_backend)
    for _ in range(2):  # The second call may use the cached plan.
        with record_launches() as kernels:
            assert_close(run_forward_backward(layer, x), run_forward_backward(torch_module, x), 1e-4)
        assert bool(kernels) == (expected_backend == "triton")


# Rounding to bfloat16 moves values across the discontinuity of NIPUNA's gradient, so it uses a smooth cell.
@pytest.mark.parametrize(
    ("kind", "dtype", "tolerance"), [("sst", torch.bfloat16, 3e-2), ("trained", torch.float16, 3e-3)], ids=str
)
def test_autocast_returns_half_output_and_float32_gradients(monkeypatch, kind, dtype, tolerance):
    monkeypatch.setattr(dispatch, "_AUTOCAST_DEVICE", DEVICE)
    layer = make_layer(kind, num_layers=2)
    x = make_call(layer)["x"]
    expected = run_forward_backward(layer, x)
    with torch.autocast(DEVICE, dtype):
        actual = run_forward_backward(layer, x)
    assert (actual["results"][0].dtype, actual["weight_hh_l0.grad"].dtype) == (dtype, torch.float32)
    assert_close(actual, expected, tolerance)


def test_cpu_autocast_keeps_traced_activation_fused():
    layer = make_layer(candidate=torch.nn.PReLU())
    x = make_call(layer, 2)["x"]
    expected = layer(x)
    with torch.autocast("cpu"):
        assert_equal(layer(x), expected)


@requires_gpu
@pytest.mark.parametrize("hidden_size", [HIDDEN_SIZE, SHARDED_HIDDEN_SIZE])
def test_cuda_graph_replay_reads_updated_weights(hidden_size):
    layer = make_layer("sst", INPUT_SIZE, hidden_size)
    x, graph = make_call(layer)["x"], torch.cuda.CUDAGraph()
    with torch.no_grad():
        layer(x)
        with torch.cuda.graph(graph):
            results = layer(x)
        layer.weight_hh_l0.mul_(2)
        graph.replay()
        assert_equal(flatten_tensors(results), flatten_tensors(layer(x)))


@requires_gpu
def test_triton_backend_rejects_cpu_tensors_outside_interpreter():
    with pytest.raises(RuntimeError, match="TRITON_INTERPRET=1"):
        gw.nn.GRU(INPUT_SIZE, HIDDEN_SIZE, backend="triton")(torch.randn(2, 2, INPUT_SIZE))
