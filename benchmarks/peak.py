"""Measure the peak throughput of float32 fused multiply-adds."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from llvmlite import binding, ir

_ITERATION_COUNT = 5_000_000
_TRIAL_COUNT = 40


def get_lane_count() -> int:
    features = binding.get_host_cpu_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


def measure_peak_throughput(threads: int) -> float:
    """Return multiply-adds per second on `threads` threads, from the fastest trial, since noise only adds time."""
    lane_count = get_lane_count()
    # Enough independent sums to hide the latency, and few enough to stay in the 16 or 32 registers.
    accumulator_count = 24 if lane_count == 16 or binding.get_host_cpu_features().get("neon") else 12
    engine = _compile_module(_build_fma_loop(lane_count, accumulator_count))
    spin = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)(engine.get_function_address("spin"))
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_TRIAL_COUNT):
            start = perf_counter()
            list(pool.map(spin, [0.5] * threads))
            seconds.append(perf_counter() - start)
    return threads * _ITERATION_COUNT * accumulator_count * lane_count / min(seconds)


def _build_fma_loop(lane_count: int, accumulator_count: int) -> ir.Module:
    """Build ``spin(x)``, which repeats ``sum = x * x + sum`` on each accumulator and returns their total."""
    scalar, int32 = ir.FloatType(), ir.IntType(32)
    vector = ir.VectorType(scalar, lane_count)
    module = ir.Module()
    fma = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lane_count}f32")
    reduce_sum = ir.Function(
        module, ir.FunctionType(scalar, [scalar, vector]), f"llvm.vector.reduce.fadd.v{lane_count}f32"
    )
    function = ir.Function(module, ir.FunctionType(scalar, [scalar]), "spin")
    entry, body, end = (function.append_basic_block() for _ in range(3))

    builder = ir.IRBuilder(entry)
    factor = builder.insert_element(vector([0.5] * lane_count), function.args[0], int32(0))
    builder.branch(body)

    builder.position_at_end(body)
    iteration, *previous = (builder.phi(value_type) for value_type in [int32, *[vector] * accumulator_count])
    updated = [builder.call(fma, [factor, factor, value]) for value in previous]
    for index, (value, result) in enumerate(zip(previous, updated, strict=True)):
        value.add_incoming(vector([float(index)] * lane_count), entry)  # Equal sums could be merged into one.
        value.add_incoming(result, body)
    next_iteration = builder.add(iteration, int32(1))
    iteration.add_incoming(int32(0), entry)
    iteration.add_incoming(next_iteration, body)
    builder.cbranch(builder.icmp_signed("<", next_iteration, int32(_ITERATION_COUNT)), body, end)

    builder.position_at_end(end)
    total = scalar(0.0)
    for result in updated:
        total = builder.call(reduce_sum, [total, result])
    builder.ret(total)
    return module


def _compile_module(module: ir.Module) -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), jit=True
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), target)
    engine.finalize_object()
    return engine
