"""Builds one LLVM function from structured control flow, and JIT-compiles it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import binding, ir

from gatewise.kernels.backends.cpu.llvm.target import get_host_features
from gatewise.kernels.backends.cpu.llvm.values import (
    FLOAT_POINTER,
    INT64,
    VOID,
    FloatPointer,
    FloatVector,
    IntLike,
    IntValue,
    IntVariable,
    Predicate,
    unwrap_floats,
    unwrap_int,
)

_compile_lock = threading.Lock()


@dataclass(frozen=True)
class NativeFunction:
    """Compiled machine code.

    Attributes:
        address: The entry point, which is valid for the lifetime of this object.
        owners: The execution engine and the callees, which must stay alive.
    """

    address: int
    owners: tuple[object, ...]


class FunctionBuilder:
    """Emits a void function with `pointer_count` ``float*`` parameters, followed by `int_count` ``i64`` parameters.

    Attributes:
        builder: The llvmlite builder, positioned at the end of the emitted code.
        pointer_args: The pointer parameters.
        int_args: The integer parameters.
    """

    def __init__(self, name: str, pointer_count: int, int_count: int = 0) -> None:
        signature = ir.FunctionType(VOID, [FLOAT_POINTER] * pointer_count + [INT64] * int_count)
        self._function = ir.Function(ir.Module(name), signature, name)
        self._function.attributes.add("nounwind")
        self._callees: list[NativeFunction] = []
        self._entry_builder = ir.IRBuilder(self._function.append_basic_block())
        self.builder = ir.IRBuilder(self._function.append_basic_block())
        self.pointer_args = [FloatPointer(self.builder, arg) for arg in self._function.args[:pointer_count]]
        self.int_args = [IntValue(self.builder, arg) for arg in self._function.args[pointer_count:]]

    def make_int(self, value: IntLike) -> IntValue:
        return IntValue(self.builder, unwrap_int(value))

    def make_zeros(self, lane_count: int) -> FloatVector:
        return FloatVector(self.builder, unwrap_floats(0, lane_count))

    def allocate_stack(self, element_type: Any) -> Any:
        """Emit an ``alloca`` in the entry block, where LLVM can promote it to a register."""
        return self._entry_builder.alloca(element_type)

    def make_variable(self, initial_value: IntLike) -> IntVariable:
        variable = IntVariable(self.builder, self.allocate_stack(INT64))
        variable.value = self.make_int(initial_value)
        return variable

    def emit_if(self, condition: Predicate) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.raw)  # type: ignore[no-any-return]

    def emit_if_else(self, condition: Predicate) -> AbstractContextManager[Any]:
        """Return a context that yields two contexts: the true branch and the false branch."""
        return self.builder.if_else(condition.raw)  # type: ignore[no-any-return]

    @contextmanager
    def emit_while(self, emit_condition: Callable[[], Predicate]) -> Iterator[None]:
        header, body, exit_block = (self._function.append_basic_block() for _ in range(3))
        self.builder.branch(header)
        self.builder.position_at_end(header)
        self.builder.cbranch(emit_condition().raw, body, exit_block)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(header)
        self.builder.position_at_end(exit_block)

    def emit_range(self, start: IntLike, stop: IntLike, step: IntLike = 1) -> Iterator[IntValue]:
        """Emit a counted loop. Yields the index once, so the body of the Python loop emits the native loop body."""
        counter = self.make_variable(start)
        with self.emit_while(lambda: counter.value < stop):
            index = counter.value
            yield index
            counter.value = index + step

    def emit_reversed_range(self, count: IntValue) -> Iterator[IntValue]:
        """Emit a loop from ``count - 1`` down to 0."""
        for index in self.emit_range(0, count):
            yield count - 1 - index

    def emit_fold(
        self,
        count: IntLike,
        initial: Sequence[FloatVector],
        emit_body: Callable[[IntValue, list[FloatVector]], Sequence[FloatVector]],
    ) -> list[FloatVector]:
        """Emit ``for index in range(count): values = emit_body(index, values)``, with `values` in phi nodes."""
        preheader = self.builder.block
        header, body, exit_block = (self._function.append_basic_block() for _ in range(3))
        self.builder.branch(header)
        self.builder.position_at_end(header)
        initial_values = [self.make_int(0), *initial]
        phis = [self.builder.phi(value.raw.type) for value in initial_values]
        index, values = IntValue(self.builder, phis[0]), [FloatVector(self.builder, phi) for phi in phis[1:]]
        self.builder.cbranch((index < count).raw, body, exit_block)
        self.builder.position_at_end(body)
        next_values = [index + 1, *emit_body(index, values)]
        for phi, initial_value, next_value in zip(phis, initial_values, next_values, strict=True):
            phi.add_incoming(initial_value.raw, preheader)
            phi.add_incoming(next_value.raw, self.builder.block)
        self.builder.branch(header)
        self.builder.position_at_end(exit_block)
        return values

    def emit_call(self, callee: NativeFunction, *args: FloatPointer | IntLike) -> None:
        self._callees.append(callee)
        self.emit_indirect_call(callee.address, VOID, *args)

    def emit_indirect_call(self, address: IntLike, return_type: Any, *args: FloatPointer | IntLike) -> Any:
        """Call the function at `address`, and return its raw result."""
        values = [arg.raw if isinstance(arg, FloatPointer) else unwrap_int(arg) for arg in args]
        signature = ir.FunctionType(return_type, [value.type for value in values])
        return self.builder.call(self.builder.inttoptr(unwrap_int(address), signature.as_pointer()), values)

    def compile_function(self) -> NativeFunction:
        """Terminate the function, and compile it for the host."""
        self.builder.ret_void()
        self._entry_builder.branch(self._function.blocks[1])
        with _compile_lock:
            machine = _create_target_machine()
            module = binding.parse_assembly(str(self._function.module))
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            _run_optimizer(module, machine)
            engine = binding.create_mcjit_compiler(module, machine)
            engine.finalize_object()
            return NativeFunction(engine.get_function_address(self._function.name), (engine, *self._callees))


def _create_target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=get_host_features().flatten(), opt=2, jit=True
    )


def _run_optimizer(module: Any, machine: Any) -> None:
    # The IR is already vectorized and tiled, so these passes would only add compile time.
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    pass_builder = binding.create_pass_builder(machine, options)
    pass_builder.getModulePassManager().run(module, pass_builder)
