"""Builds the source text of a Triton kernel. Expressions and statements are strings."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import torch

TRITON_DTYPES = {torch.float32: "tl.float32", torch.bfloat16: "tl.bfloat16", torch.float16: "tl.float16"}


class KernelSource:
    """The source of a kernel whose arguments are all ``int64``, and are declared by their first use.

    As a result Triton specializes on no argument, every offset has 64 bits, and a missing tensor is the address 0.

    Attributes:
        is_cooperative: Whether the programs synchronize with each other, so that all must be resident at once.
        arguments: The argument names, as an ordered set.
    """

    def __init__(self, name: str, warp_count: int, *, is_cooperative: bool = False) -> None:
        self.name, self.warp_count, self.is_cooperative = name, warp_count, is_cooperative
        self.arguments: dict[str, None] = {}
        self._lines: list[str] = []
        self._indent = 1
        self._variable_ids = itertools.count()

    def add_lines(self, *lines: str) -> None:
        self._lines += ["    " * self._indent + line for line in lines]

    @contextmanager
    def open_block(self, header: str) -> Iterator[None]:
        self.add_lines(f"{header}:")
        self._indent += 1
        yield
        self._indent -= 1

    def add_variable(self, prefix: str, expression: str) -> str:
        """Assign `expression` to a new variable, and return its unique name."""
        name = f"{prefix}__{next(self._variable_ids)}"
        self.add_lines(f"{name} = {expression}")
        return name

    def use_argument(self, name: str) -> str:
        """Declare the argument `name`, and return it as an ``int64`` expression."""
        self.arguments[name] = None
        # The interpreter infers an argument's type from its value, hence the cast.
        return f"tl.cast({name}, tl.int64)"

    def use_int32(self, name: str) -> str:
        """Return the argument `name` as an ``int32``, which makes divisions and loops cheaper."""
        return f"{self.use_argument(name)}.to(tl.int32)"

    def use_pointer(self, name: str, dtype: str = "tl.float32") -> str:
        return format_pointer(self.use_argument(name), dtype)

    def use_direction_address(self, name: str) -> str:
        """Return the argument ``<name>_0`` or ``<name>_1``, selected by the kernel's variable ``direction``."""
        return f"tl.where(direction == 0, {self.use_argument(f'{name}_0')}, {self.use_argument(f'{name}_1')})"

    @property
    def text(self) -> str:
        return "\n".join([f"def {self.name}({', '.join(self.arguments)}):", *self._lines, ""])


def format_pointer(address: str, dtype: str) -> str:
    return f"{address}.to(tl.pointer_type({dtype}))"


def format_and(condition: str, mask: str) -> str:
    """Format ``condition & mask`` without the operator, which the interpreter miscomputes for a scalar `condition`."""
    return f"tl.where({condition}, {mask}, False)"


def format_load(pointer: str, mask: str) -> str:
    """Format a load that converts to float32, and gives 0 where `mask` is false."""
    return f"tl.load({pointer}, mask={mask}, other=0.0).to(tl.float32)"


def format_store(pointer: str, value: str, mask: str) -> str:
    return f"tl.store({pointer}, {value}, mask={mask})"


def format_dot(accumulator: str, left: str, right: str, uses_tf32: bool) -> str:
    """Format ``accumulator += left @ right``. ``tf32x3`` has float32 accuracy, and is faster than ``ieee``."""
    precision = "tf32" if uses_tf32 else "tf32x3"
    return f"{accumulator} = tl.dot({left}, {right}, {accumulator}, input_precision='{precision}')"
