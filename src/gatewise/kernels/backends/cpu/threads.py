"""Launches kernels on several threads, and emits the code that concerns threads.

A kernel is a native function ``kernel(arguments, thread_index, thread_count)``, where `arguments` points to packed
``int64`` values. `thread_count` can be less than the requested count. Kernels run on the OpenMP runtime of torch if it
has one, because any other pool would compete with its spinning threads.
"""

import ctypes
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from llvmlite import ir

from gatewise._utils.torch_internals import get_extension_path, warn_if_no_extension_path
from gatewise.kernels.backends.cpu.llvm.builder import FunctionBuilder, NativeFunction
from gatewise.kernels.backends.cpu.llvm.target import IS_ARM, IS_X86
from gatewise.kernels.backends.cpu.llvm.values import (
    INT8,
    INT32,
    INT64,
    VOID,
    FloatPointer,
    IntArray,
    IntLike,
    IntValue,
    Predicate,
    call_intrinsic,
)

BARRIER_STRIDE = 16
"""The distance between the barrier counters of two threads, in ``int64``: two cache lines, against false sharing."""
_SPINS_BEFORE_YIELD = 4000
_X86_FLUSH_BITS, _ARM_FLUSH_BITS = 0x8040, 1 << 24


def make_packer(value_count: int) -> Callable[..., bytes]:
    """Return a function that packs `value_count` integers as kernel arguments."""
    return struct.Struct(f"{value_count}q").pack


_pack_entry_header = make_packer(2)


class _OpenMpRuntime:
    def __init__(self, extension_path: str) -> None:
        # Resolving symbols through torch's extension module finds the runtime that torch links to, and no other.
        library = ctypes.CDLL(extension_path)
        self.run_parallel = library.GOMP_parallel
        self.run_parallel.argtypes = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint)
        self.run_parallel.restype = None
        self.omp_get_thread_num, self.omp_get_num_threads, self.sched_yield = (
            ctypes.cast(function, ctypes.c_void_p).value or 0
            for function in (library.omp_get_thread_num, library.omp_get_num_threads, library.sched_yield)
        )


def _find_openmp() -> _OpenMpRuntime | None:
    extension_path = get_extension_path()
    try:
        return None if extension_path is None else _OpenMpRuntime(extension_path)
    except (AttributeError, OSError):
        return None


_openmp = _find_openmp()


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gatewise")


def _reset_after_fork() -> None:
    """A forked child inherits no threads, and GNU OpenMP would deadlock waiting for them."""
    global _openmp
    _openmp = None
    _get_thread_pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def supports_barriers() -> bool:
    """Return whether the threads of a kernel are guaranteed to run concurrently, which a barrier requires."""
    return _openmp is not None


class KernelBuilder(FunctionBuilder):
    """Emits a function with the signature of a kernel."""

    def __init__(self, name: str) -> None:
        super().__init__(name, pointer_count=1, int_count=2)
        self.thread_index, self.thread_count = self.int_args

    def compile_kernel(self) -> "CpuKernel":
        return CpuKernel(self.compile_function())


class FlatKernelEmitter:
    """Base class for the emitter of a kernel that has one argument per name in `fields`, all loaded on entry."""

    def __init__(self, name: str, fields: Sequence[str], lane_count: int) -> None:
        self.code, self.lane_count = KernelBuilder(name), lane_count
        self.arguments = {field: self.code.pointer_args[0].as_int_array()[i] for i, field in enumerate(fields)}

    def get_pointer(self, field: str, offset: IntLike) -> FloatPointer:
        """Return the address of element `offset` of the float array in the argument `field`."""
        return self.arguments[field].as_pointer() + offset


class CpuKernel:
    """A compiled kernel."""

    def __init__(self, function: NativeFunction) -> None:
        self._function = function
        self._call = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)(function.address)

    def launch_threads(self, arguments: bytes, thread_count: int) -> None:
        """Run the kernel with the packed `arguments` on at most `thread_count` threads, and wait for it."""
        if thread_count == 1:
            self._call(arguments, 0, 1)
        elif _openmp is not None:
            # GNU OpenMP terminates the threads that a smaller region does not use, and torch would restart them.
            region_size = max(thread_count, torch.get_num_threads())
            data = _pack_entry_header(self._function.address, thread_count) + arguments
            _openmp.run_parallel(_compile_openmp_entry().address, data, region_size, 0)
        else:
            warn_if_no_extension_path()
            pool = _get_thread_pool()
            futures = [pool.submit(self._call, arguments, index, thread_count) for index in range(1, thread_count)]
            try:
                self._call(arguments, 0, thread_count)
            finally:
                _wait_for_futures(futures)


def _wait_for_futures(futures: list[Future[Any]]) -> None:
    """Defers `KeyboardInterrupt` until all threads finish, because they write to the caller's buffers."""
    try:
        for future in futures:
            future.result()
    except KeyboardInterrupt:
        _wait_for_futures(futures)
        raise


@cache
def _compile_openmp_entry() -> NativeFunction:
    """Compile the body of the parallel region. Its data is a kernel's address, its thread count, and its arguments."""
    assert _openmp is not None
    code = FunctionBuilder("openmp_entry", pointer_count=1)
    (data,) = code.pointer_args
    thread_index, thread_count = (
        IntValue(code.builder, code.builder.sext(code.emit_indirect_call(address, INT32), INT64))
        for address in (_openmp.omp_get_thread_num, _openmp.omp_get_num_threads)
    )
    thread_count = thread_count.clamp_max(data.as_int_array()[1])
    with code.emit_if(thread_index < thread_count):
        code.emit_indirect_call(data.as_int_array()[0], VOID, data + 4, thread_index, thread_count)
    return code.compile_function()


def emit_spin_barrier(code: FunctionBuilder, counters: IntArray, thread_index: IntValue, thread_count: int) -> None:
    """Emit a barrier for `thread_count` threads. `counters` has one arrival count per thread, initially zero."""
    assert _openmp is not None
    builder, offset = code.builder, thread_index * BARRIER_STRIDE
    arrival_count = counters[offset] + 1
    builder.store_atomic(arrival_count.raw, counters.get_element_pointer(offset), "release", 8)
    for peer_offset in code.emit_range(0, thread_count * BARRIER_STRIDE, BARRIER_STRIDE):
        spin_count = code.make_variable(0)

        def is_peer_behind(offset: IntValue = peer_offset) -> Predicate:
            peer_count = builder.load_atomic(counters.get_element_pointer(offset), "acquire", 8)
            return IntValue(builder, peer_count) < arrival_count

        with code.emit_while(is_peer_behind):
            spin_count.value += 1
            with code.emit_if(spin_count.value > _SPINS_BEFORE_YIELD):
                code.emit_indirect_call(_openmp.sched_yield, INT32)


@contextmanager
def flush_denormals(code: FunctionBuilder) -> Iterator[None]:
    """Flush denormals to zero in the code emitted inside the context, and restore the control register after it.

    Vanishing gradients pass through the denormal range, where some CPUs are a hundred times slower.
    """
    builder = code.builder
    if IS_X86:
        slot = code.allocate_stack(INT32)
        address = builder.bitcast(slot, INT8.as_pointer())

        def write_control(bits: Any) -> None:
            builder.store(bits, slot)
            call_intrinsic(builder, "llvm.x86.sse.ldmxcsr", VOID, address)

        call_intrinsic(builder, "llvm.x86.sse.stmxcsr", VOID, address)
        original, flush_bits = builder.load(slot), INT32(_X86_FLUSH_BITS)
    elif IS_ARM:

        def write_control(bits: Any) -> None:
            builder.asm(ir.FunctionType(VOID, [INT64]), "msr fpcr, $0", "r,~{memory}", [bits], True)

        original = builder.asm(ir.FunctionType(INT64, []), "mrs $0, fpcr", "=r", [], True)
        flush_bits = INT64(_ARM_FLUSH_BITS)
    else:
        yield
        return
    write_control(builder.or_(original, flush_bits))
    yield
    write_control(original)
