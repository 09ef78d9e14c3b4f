"""The fused kernels behind the activation modules, against the formulas in float64."""

import copy

import pytest
import torch
from torch import nn
from torch.func import jvp, vmap

import gatewise as gw
from tests.support.compare import (
    assert_close,
    assert_equal,
    compute_random_loss,
    run_forward_backward,
    use_thread_count,
)
from tests.support.cpu import VECTOR_TARGETS, disable_openmp, poison_buffers, use_vector_target
from tests.support.processes import call_in_fresh_process

CHANNEL_COUNT = 7
IMAGE_BATCH_SHAPE = (9, CHANNEL_COUNT, 41, 43)


def make_nipuna(channel_count=1):
    module = gw.nn.NIPUNA(num_parameters=channel_count)
    nn.init.uniform_(module.beta, -0.5, 2)
    return module


MODULES = {
    "squared_sigmoid": gw.nn.SquaredSigmoid,
    "squared_tanh": gw.nn.SquaredTanh,
    "one_beta": make_nipuna,
    "beta_for_each_channel": lambda: make_nipuna(CHANNEL_COUNT),
    "fixed_beta": lambda: gw.nn.NIPUNA(0.4, trainable=False),
}
LAYOUTS = {
    "contiguous": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 2).contiguous().transpose(0, 2),
    "sliced": lambda x: x.repeat(1, 1, 1, 2)[..., 1::2],
    "broadcast": lambda x: x[:1].expand_as(x),
}

parametrize_modules = pytest.mark.parametrize("make_module", MODULES.values(), ids=MODULES)


def make_reference_module(module):
    """A float64 copy of the module that calls `gatewise.functional` and nothing else."""
    reference = copy.deepcopy(module).double()
    if isinstance(module, gw.nn.NIPUNA):
        reference.forward = lambda x: gw.functional.nipuna(x, reference.beta.view(-1, *[1] * (x.dim() - 2)))
    else:
        is_sigmoid = isinstance(module, gw.nn.SquaredSigmoid)
        reference.forward = gw.functional.squared_sigmoid if is_sigmoid else gw.functional.squared_tanh
    return reference


def assert_matches_formula(module, x, threads=2, **options):
    expected = run_forward_backward(make_reference_module(module), x, dtype=torch.float64, **options)
    with use_thread_count(threads), poison_buffers():
        assert_close(run_forward_backward(module, x, **options), expected)
        with torch.no_grad():
            assert_close([module(x)], expected["results"])


@parametrize_modules
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_fused_activation_accepts_any_memory_layout(make_module, layout):
    assert_matches_formula(make_module(), layout(3 * torch.randn(IMAGE_BATCH_SHAPE)))


@parametrize_modules
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_fused_activation_saves_only_its_inputs_and_preserves_strides(make_module, layout):
    module, x, saved = make_module(), LAYOUTS[layout](torch.randn(IMAGE_BATCH_SHAPE)).requires_grad_(), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.data_ptr()), lambda _: None):
        y = module(x)
    assert y.stride() == x.stride()
    assert set(saved) == {tensor.data_ptr() for tensor in (x, *module.state_dict().values())}


@pytest.mark.parametrize(
    "shape",
    [(3, 2), (33_335, 3), (6251, 16), (3, 40_001), (1001, 33, 3), (301, 5, 63), (301, 5, 65), (1, 2, 50_001), (0, 3)],
    ids=str,
)
@pytest.mark.parametrize("per_channel", [False, True])
def test_fused_activation_matches_formula_at_boundary_shapes(shape, per_channel):
    assert_matches_formula(make_nipuna(shape[1] if per_channel else 1), torch.randn(shape))


@pytest.mark.parametrize("target", VECTOR_TARGETS)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_fused_activation_matches_formula_at_each_vector_width(target, layout):
    with use_vector_target(target):
        assert_matches_formula(make_nipuna(CHANNEL_COUNT), LAYOUTS[layout](torch.randn(IMAGE_BATCH_SHAPE)))


@pytest.mark.parametrize("threads", [1, 3, 5])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_fused_activation_is_deterministic_for_each_thread_count(threads, layout):
    module, x = make_nipuna(CHANNEL_COUNT), LAYOUTS[layout](torch.randn(IMAGE_BATCH_SHAPE))
    assert_matches_formula(module, x, threads)
    with use_thread_count(threads):
        first = run_forward_backward(module, x)
        assert_equal(run_forward_backward(module, x), first)
        with disable_openmp():
            assert_equal(run_forward_backward(module, x), first)


@pytest.mark.parametrize(
    "loss",
    [
        torch.sum,
        lambda y: compute_random_loss(y.mean((2, 3))),
        lambda y: compute_random_loss(y.flatten(1)),
        lambda y: y.mul_(2).sum(),
    ],
    ids=["sum", "pooled", "flattened", "in_place"],
)
def test_fused_activation_accepts_grad_output_in_another_layout(loss):
    assert_matches_formula(
        make_nipuna(CHANNEL_COUNT), LAYOUTS["channels_last"](torch.randn(IMAGE_BATCH_SHAPE)), loss=loss
    )


def test_fused_activation_computes_beta_gradient_alone():
    module, x = make_nipuna(CHANNEL_COUNT), torch.randn(IMAGE_BATCH_SHAPE)
    compute_random_loss(module(x)).backward()
    assert_close(module.beta.grad, run_forward_backward(make_reference_module(module), x)["beta.grad"])


@parametrize_modules
def test_fused_activation_stays_finite_and_confines_nan(make_module):
    module, x = make_module(), torch.randn(IMAGE_BATCH_SHAPE)
    x.view(-1)[:8] = torch.tensor([-1e15, -1e4, -89, 0, 89, 1e4, 1e15, 1e30])
    actual = run_forward_backward(module, x)
    assert all(tensor.isfinite().all() for tensor in (*actual.pop("results"), *actual.values()))
    x.view(-1)[-1] = torch.nan
    assert torch.equal(module(x).isnan(), x.isnan())


def test_fused_nipuna_has_slope_one_at_zero():
    actual = run_forward_backward(make_nipuna(), torch.zeros(IMAGE_BATCH_SHAPE), loss=torch.sum)
    assert (actual["input.grad"] == 1).all()
    assert actual["beta.grad"].item() == 0


def test_fused_activation_sees_write_to_beta_through_data():
    module, x = make_nipuna(CHANNEL_COUNT), LAYOUTS["channels_last"](torch.randn(IMAGE_BATCH_SHAPE))
    module(x)
    module.beta.data.mul_(2)
    assert_close(module(x), make_reference_module(module)(x.double()))


def compute_second_gradients(module, x):
    sources = [x.requires_grad_(), *module.parameters()]
    first = torch.autograd.grad(compute_random_loss(module(x)), sources, create_graph=True)
    return torch.autograd.grad(sum(gradient.square().sum() for gradient in first), sources)


TRANSFORMS = {
    "double_backward": compute_second_gradients,
    "vmap": lambda module, x: vmap(module)(torch.stack([x, -x])),
    "forward_mode": lambda module, x: jvp(module, (x,), (x.cos(),)),
}


@pytest.mark.parametrize(
    "make_module", [gw.nn.SquaredTanh, MODULES["beta_for_each_channel"]], ids=["squared_tanh", "nipuna"]
)
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.filterwarnings("ignore:.*not supported in Python 3.14:FutureWarning:torch")  # From torch's forward mode.
def test_activation_matches_formula_under_transform(make_module, transform):
    module, x = make_module(), torch.randn(IMAGE_BATCH_SHAPE)
    assert_close(transform(module, x), transform(make_reference_module(module), x.detach().double()))


@parametrize_modules
def test_activation_accepts_bfloat16_under_autocast(make_module):
    module, x = make_module(), torch.randn(IMAGE_BATCH_SHAPE).bfloat16()
    with torch.autocast("cpu"):
        assert_close(module(x), make_reference_module(module)(x.double()), 2 * torch.finfo(torch.bfloat16).eps)


def test_fused_backward_raises_if_beta_was_resized():
    module = make_nipuna(CHANNEL_COUNT)
    y = module(torch.randn(IMAGE_BATCH_SHAPE))
    module.beta.data = torch.ones(CHANNEL_COUNT - 2)
    with pytest.raises(RuntimeError, match=r"size|shape"):
        y.sum().backward()


def check_freed_storage():
    for name in ("input", "beta"):
        module, x = make_nipuna(CHANNEL_COUNT), torch.randn(IMAGE_BATCH_SHAPE)
        y = module(x)
        (x if name == "input" else module.beta).untyped_storage().resize_(0)
        with pytest.raises(RuntimeError, match=r"storage|data"):
            y.sum().backward()


def test_fused_backward_raises_if_storage_was_freed():
    """A sharded model frees its parameters in this way. A kernel that read them would crash the process."""
    call_in_fresh_process(check_freed_storage)
