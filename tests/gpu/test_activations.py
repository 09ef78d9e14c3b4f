"""The Triton kernels of standalone activations, which also cover each primitive."""

import pytest
import torch

import gatewise as gw
from gatewise.kernels.backends.triton import elementwise
from gatewise.kernels.ops.activation import get_formula_graph
from tests.support.compare import assert_close, run_forward_backward
from tests.support.gpu import DEVICE, record_launches

FUNCTIONS = [
    *(torch.sigmoid, torch.tanh, torch.exp, torch.expm1, torch.log, torch.log1p, torch.erf, torch.atan),
    *(torch.sin, torch.cos, torch.sqrt, torch.floor, torch.round, gw.functional.squared_tanh),
]


def run_kernel(formula, x, parameter=None, grad_output=None):
    return elementwise.run_elementwise(get_formula_graph(formula, parameter is not None), x, parameter, grad_output)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_primitive_keeps_relative_accuracy_over_full_range(function):
    magnitudes = torch.cat(
        [torch.logspace(-12, 1.5, 2000), torch.tensor([0, 0.5, 1, 1.5, 2.5, 200, torch.inf, torch.nan])]
    )
    x = torch.cat([magnitudes, -magnitudes]).to(DEVICE)
    expected = function(x.double()).float()
    torch.testing.assert_close(run_kernel(function, x)[0], expected, rtol=5e-6, atol=1e-37, equal_nan=True)


@pytest.mark.parametrize(
    ("channels", "memory_format", "dtype", "tolerance"),
    [
        (1, torch.contiguous_format, torch.float32, 1e-5),
        (5, torch.contiguous_format, torch.float32, 1e-5),
        (5, torch.channels_last, torch.float32, 1e-5),
        (1, torch.contiguous_format, torch.float16, 1e-3),
        (5, torch.channels_last, torch.bfloat16, 1e-2),
    ],
    ids=str,
)
def test_nipuna_kernel_matches_float64_output_and_gradients(channels, memory_format, dtype, tolerance):
    x, grad_output = ((3 * torch.randn(7, 5, 11, 13)).to(DEVICE, dtype, memory_format=memory_format) for _ in range(2))
    beta = torch.linspace(0.5, 2, channels).to(DEVICE, dtype)
    references = [tensor.double().requires_grad_() for tensor in (x, beta)]
    expected = gw.functional.nipuna(references[0], references[1].view(-1, 1, 1))
    assert_close(run_kernel(gw.functional.nipuna, x, beta)[0], expected, tolerance)
    gradients = run_kernel(gw.functional.nipuna, x, beta, grad_output)
    assert_close(gradients, torch.autograd.grad(expected, references, grad_output.double()), tolerance)


def test_elementwise_kernel_accepts_unaligned_tensor():
    x = torch.randn(5001, device=DEVICE)[1:]
    assert_close(run_kernel(gw.functional.squared_tanh, x)[0], gw.functional.squared_tanh(x.double()))


@pytest.mark.parametrize("kind", [gw.nn.NIPUNA, gw.nn.SquaredSigmoid, gw.nn.SquaredTanh])
def test_activation_module_launches_one_kernel_per_pass(kind):
    x = torch.randn(50, 101, device=DEVICE)
    with record_launches() as kernels:
        actual = run_forward_backward(kind(backend="triton").to(DEVICE), x)
    assert len(kernels) == 2
    assert_close(actual, run_forward_backward(kind().to(DEVICE, torch.float64), x.double()))


def test_nipuna_module_keeps_float32_beta_with_half_input():
    module, x = gw.nn.NIPUNA(backend="triton").to(DEVICE), torch.randn(9, 7, device=DEVICE).half()
    with record_launches() as kernels:
        actual = run_forward_backward(module, x, dtype=torch.float16)
    assert (len(kernels), actual["beta.grad"].dtype) == (2, torch.float32)
    assert_close(actual, run_forward_backward(gw.nn.NIPUNA().to(DEVICE, torch.float64), x), 3e-3)


def test_activation_module_rejects_float64_when_triton_is_forced():
    with pytest.raises(RuntimeError, match=r"not torch\.float64"):
        gw.nn.SquaredTanh(backend="triton")(torch.ones(3, dtype=torch.float64, device=DEVICE))
