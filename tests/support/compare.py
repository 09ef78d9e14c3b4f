"""Runs a layer forward and backward, and compares the outputs and gradients."""

import copy
from contextlib import contextmanager

import torch
from torch.nn.utils.rnn import PackedSequence

from tests.support.cpu import poison_buffers

TOLERANCE = 1e-5
DOUBLE_TOLERANCE = 1e-12


def assert_close(actual, expected, tolerance=TOLERANCE, name="result", min_scale=0):
    """Compare with a tolerance relative to the largest expected value. Dicts and sequences are compared by item."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        gradients = [tensor for key, tensor in expected.items() if key.endswith(".grad") and tensor.numel()]
        largest = max((tensor.abs().max().item() for tensor in gradients), default=0)
        for key, value in expected.items():
            # A scalar gradient, such as beta's, is a sum whose terms may nearly cancel. Its rounding error scales
            # with the terms, whose magnitude the other gradients indicate.
            is_scalar = key.endswith(".grad") and value.numel() == 1
            assert_close(actual[key], value, tolerance, key, largest / 10 if is_scalar else 0)
    elif isinstance(expected, tuple | list):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_close(*pair, tolerance, f"{name}[{index}]")
    elif expected is None:
        assert actual is None, name
    else:
        assert actual.shape == expected.shape, name
        if expected.numel():
            error = (actual.double() - expected).abs().max().item()
            scale = max(expected.abs().max().item(), min_scale)
            assert error <= tolerance * scale < torch.inf, f"{name} is off by {error:.3g}, in values up to {scale:.3g}"


def assert_equal(actual, expected):
    assert_close(actual, expected, tolerance=0)


def flatten_tensors(result):
    """Convert the result of a layer or a cell to a list of tensors."""
    if isinstance(result, PackedSequence):
        return [result.data]
    return (
        [result]
        if isinstance(result, torch.Tensor)
        else [tensor for part in result for tensor in flatten_tensors(part)]
    )


def compute_random_loss(*tensors):
    """Compute a loss whose gradient differs for each element, and is the same in every dtype."""
    generator = torch.Generator().manual_seed(1)
    return sum((tensor * torch.randn(tensor.shape, generator=generator).to(tensor.device)).sum() for tensor in tensors)


def run_forward_backward(module, x, hx=None, *, loss=compute_random_loss, extra_tensors=(), dtype=None, **padding):
    """Return the results and every gradient, by name. `extra_tensors` lists trainable tensors outside `module`."""
    dtype = dtype or next(module.parameters(), x).dtype
    data, *states = (t.detach().to(dtype).requires_grad_() for t in flatten_tensors([x] if hx is None else [x, hx]))
    arguments = [x._replace(data=data) if isinstance(x, PackedSequence) else data]
    if states:
        arguments.append(states[0] if len(states) == 1 else tuple(states))
    results = flatten_tensors(module(*arguments, **padding))
    sources = {
        "input": data,
        **{f"hx[{index}]": state for index, state in enumerate(states)},
        **{f"held[{index}]": tensor for index, tensor in enumerate(extra_tensors)},
        **{name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad},
    }
    outputs = {"results": [result.detach().clone() for result in results]}
    gradients = torch.autograd.grad(loss(*results), list(sources.values()), materialize_grads=True)
    return outputs | {f"{name}.grad": gradient for name, gradient in zip(sources, gradients, strict=True)}


def make_reference_layer(layer):
    """Copy `layer` to float64 on the reference back end."""
    reference = copy.deepcopy(layer).double()
    reference.backend = "reference"
    return reference


@contextmanager
def use_thread_count(count):
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def call_with_seed(function, *args, **kwargs):
    """Call `function` with a fixed seed, so that every such call gets the same dropout masks."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(2)
        return function(*args, **kwargs)


def assert_matches_reference(layer, x, hx=None, *, threads=2, loss=compute_random_loss, extra_tensors=(), **padding):
    """Check training and inference, which run different kernels."""
    expected = call_with_seed(
        run_forward_backward, make_reference_layer(layer), x, hx, loss=loss, extra_tensors=extra_tensors, **padding
    )
    with use_thread_count(threads), poison_buffers():
        assert_close(
            call_with_seed(run_forward_backward, layer, x, hx, loss=loss, extra_tensors=extra_tensors, **padding),
            expected,
        )
        with torch.no_grad():
            assert_close(
                flatten_tensors(call_with_seed(layer, x, hx, **padding)), expected["results"], name="inference"
            )
