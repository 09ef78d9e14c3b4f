"""Detects out-of-bounds accesses: each tensor ends at a guard page, and touching that page crashes the process."""

import ctypes
import math
import mmap
import os

import pytest
import torch

import gatewise as gw
from tests.support.compare import (
    assert_close,
    compute_random_loss,
    flatten_tensors,
    make_reference_layer,
    run_forward_backward,
)
from tests.support.cpu import patch_allocator
from tests.support.layers import make_call, make_layer
from tests.support.processes import call_in_fresh_process


def allocate_guarded(shape):
    size = 4 * math.prod(shape)
    end = math.ceil(size / mmap.PAGESIZE) * mmap.PAGESIZE
    mapping = torch.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), dtype=torch.uint8)
    guard_page = ctypes.c_void_p(mapping.data_ptr() + end)
    assert ctypes.CDLL(None).mprotect(guard_page, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return mapping[end - size : end].view(torch.float32).view(shape).detach()


def copy_guarded(tensor):
    return allocate_guarded(tensor.shape).copy_(tensor.detach())


def compute_loss_with_guarded_gradients(*results):
    for result in results:
        result.register_hook(copy_guarded)
    return compute_random_loss(*results)


def check_module(module, expected, x, hx=None, **padding):
    for parameter in module.parameters():
        parameter.data = copy_guarded(parameter)
    x, hx = copy_guarded(x), hx if hx is None else copy_guarded(hx)
    with patch_allocator(allocate_guarded):
        assert_close(run_forward_backward(module, x, hx, loss=compute_loss_with_guarded_gradients, **padding), expected)
        with torch.no_grad():
            assert_close(flatten_tensors(module(x) if hx is None else module(x, hx, **padding)), expected["results"])


def check_all_modules():
    for input_size, hidden_size, calls in [
        (5, 19, [(7, 3, "none"), (9, 37, "mask")]),
        (71, 277, [(1, 1, "none"), (40, 3, "none")]),
    ]:
        layer = make_layer(
            input_size=input_size,
            hidden_size=hidden_size,
            candidate=gw.nn.NIPUNA(num_parameters=hidden_size),
            bidirectional=True,
        )
        for sizes in calls:
            call = make_call(layer, *sizes)
            check_module(layer, run_forward_backward(make_reference_layer(layer), **call), **call)
    for shape in [(33_335, 3), (301, 3, 111)]:
        x = torch.randn(shape)
        check_module(
            gw.nn.NIPUNA(num_parameters=3), run_forward_backward(gw.nn.NIPUNA(num_parameters=3).double(), x), x
        )


@pytest.mark.skipif(os.name != "posix", reason="requires mprotect")
def test_kernels_do_not_access_past_end_of_tensor():
    call_in_fresh_process(check_all_modules)
