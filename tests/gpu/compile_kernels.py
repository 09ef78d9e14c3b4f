"""Compiles every kind of kernel for the architecture in the first argument, and prints its resource usage as JSON.

It runs in a separate process, because Triton cannot compile in a process that uses the interpreter.
"""

import json
import sys

import torch
from triton.backends.compiler import GPUTarget

import gatewise as gw
from gatewise.kernels.backends.triton import elementwise, fused_products, passes
from gatewise.kernels.backends.triton.plan import choose_tiling
from gatewise.kernels.backends.triton.source import TRITON_DTYPES
from gatewise.kernels.backends.triton.tiling.base import build_packing_kernel
from gatewise.kernels.backends.triton.time_loop import TritonKernelConfig
from gatewise.kernels.ops.activation import get_formula_graph
from gatewise.kernels.tracing.activation import trace_activations
from gatewise.kernels.tracing.step import trace_program

MULTIPROCESSOR_COUNT = 108


def apply_every_primitive(x):
    smooth = x.sin() + x.cos() + x.atan() + x.erf() + x.expm1() + x.abs().log1p() + x.exp().log().abs().sqrt()
    return torch.where(x.round() == x.floor(), smooth, x.clamp(max=torch.inf))


# Covers each cell with both tilings, and each tiling with every dtype and layout. LSTMs use the most memory.
CASES = [
    (gw.nn.GRU(1, 1, gate=apply_every_primitive), torch.float32, "strided"),
    (gw.nn.SSTGRU(1, 50, candidate="nipuna", recurrent_dropout=0.1), torch.bfloat16, "masked"),
    (gw.nn.MOPGRU(1, 19), torch.float16, "packed"),
    (gw.nn.LSTM(1, 128), torch.float32, "strided"),
    (gw.nn.GRU(1, 129), torch.bfloat16, "packed"),
    (gw.nn.SSTGRU(1, 300, candidate="nipuna", recurrent_dropout=0.1), torch.float32, "masked"),
    (gw.nn.MOPGRU(1, 256), torch.float16, "strided"),
    (gw.nn.LSTM(1, 512), torch.float32, "strided"),
    (gw.nn.LSTM(1, 4000), torch.float32, "strided"),
]


def iterate_kernels():
    for layer, torch_dtype, addressing_mode in CASES:
        hidden_size, dtype, uses_tf32 = layer.hidden_size, TRITON_DTYPES[torch_dtype], torch_dtype != torch.float32
        graphs, _ = trace_activations(layer.gate, layer.candidate, 2, hidden_size)
        program = trace_program(layer.cell, *graphs, layer.recurrent_dropout > 0)
        tilings = [
            choose_tiling(program.gate_count, hidden_size, is_backward, MULTIPROCESSOR_COUNT, uses_tf32)
            for is_backward in (False, True)
        ]
        forward, backward = (TritonKernelConfig(program, tiling, dtype, addressing_mode) for tiling in tilings)
        yield from (passes.build_forward_kernel(forward, is_training) for is_training in (False, True))
        yield passes.build_backward_kernel(backward)
        if hidden_size < 128:
            yield from (build_packing_kernel(tiling.packing, dtype) for tiling in tilings)
            yield fused_products.build_projection_kernel(dtype, uses_tf32)
            yield fused_products.build_partial_gradient_kernel(program, dtype, uses_tf32)
            yield fused_products.build_sum_kernel(dtype)
            graph = get_formula_graph(gw.functional.nipuna, has_parameter=True)
            is_per_channel, is_aligned = addressing_mode == "masked", addressing_mode != "packed"
            for is_backward in (False, True):
                yield elementwise.build_elementwise_kernel(graph, dtype, is_backward, is_per_channel, is_aligned)


if __name__ == "__main__":
    binaries = [kernel.compile_binary(GPUTarget("cuda", int(sys.argv[1]), 32)) for kernel in iterate_kernels()]
    usage = [[binary.name, binary.metadata.shared, binary.asm["ptx"].count("shfl.sync")] for binary in binaries]
    print(json.dumps(usage))
