"""The NIPUNA module with a trainable beta, forward and backward, compared with its eager formula and SiLU."""

from collections.abc import Iterator, Sequence
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

import gatewise as gw
from benchmarks.check import check_close
from benchmarks.results import Row, serialize_timings
from benchmarks.workload import add_cuda_synchronization
from gatewise._utils.timing import time_interleaved

_SIZES = ((8, 16, 8, 8), (32, 32, 14, 14), (64, 32, 28, 28), (32, 64, 56, 56))
_FORMATS = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}


def measure_section(sizes: Sequence[Sequence[int]] = _SIZES, device: str = "cpu") -> Iterator[Row]:
    for size, memory_format in product(sizes, _FORMATS):
        for beta_count in (1, size[1]):
            yield _measure_case(size, memory_format, beta_count, device)


def _measure_case(size: Sequence[int], memory_format: str, beta_count: int, device: str) -> Row:
    torch.manual_seed(0)
    x, grad_output = (
        torch.randn(size, device=device).contiguous(memory_format=_FORMATS[memory_format]) for _ in range(2)
    )
    x.requires_grad_()
    module = gw.nn.NIPUNA(num_parameters=beta_count, backend="triton" if x.is_cuda else "auto").to(device)
    beta = module.beta

    def append_gradients(output: Tensor, *sources: Tensor) -> Sequence[Tensor]:
        return output, *torch.autograd.grad(output, sources, grad_output)

    runs = {
        "gatewise": lambda: append_gradients(module(x), x, beta),
        "eager": lambda: append_gradients(gw.functional.nipuna(x, beta.view(-1, 1, 1)), x, beta),
        "silu": lambda: append_gradients(functional.silu(x), x),
    }
    runs = {name: add_cuda_synchronization(run) if x.is_cuda else run for name, run in runs.items()}
    check_close(f"NIPUNA at {size}", runs["gatewise"](), runs["eager"]())
    timings = time_interleaved(runs, rounds=3, seconds_per_turn=0.03)
    return {"size": size, "format": memory_format, "betas": beta_count, "times": serialize_timings(timings)}
