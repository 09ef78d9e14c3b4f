"""Records the ATen ops of a forward and a backward pass as graph nodes."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from gatewise._utils.torch_internals import DispatchMode, decomposition_table, disable_dispatch_modes, is_mutating_op
from gatewise.exceptions import NotFusableError
from gatewise.kernels.ir.graph import ZERO, Node, as_node
from gatewise.kernels.tracing import aten


class OpRecorder(DispatchMode):
    """Maps tensors of shape `(batch_size, hidden_size)`, and per-unit or scalar tensors, to nodes.

    An op that is not element-wise raises `NotFusableError`. That happens before the op runs, so tracing draws no random
    numbers and changes no state. Tensors are identified by address, which handles views and in-place ops.
    """

    def __init__(self, batch_size: int, hidden_size: int) -> None:
        super().__init__()
        self.shape = (batch_size, hidden_size)
        self._nodes: dict[int, Node] = {}
        self._live_tensors: list[Tensor] = []
        self._read_only_addresses: set[int] = set()
        self._is_in_backward = False

    def _bind_tensor(self, tensor: Tensor, node: Node) -> Tensor:
        self._nodes[tensor.data_ptr()] = node
        self._live_tensors.append(tensor)
        return tensor

    def bind_parameter(self, tensor: Tensor, node: Node) -> Tensor:
        """Bind a user's `tensor` to `node` as read-only. Autograd rejects an inference tensor, so that is copied."""
        if tensor.is_inference():
            with disable_dispatch_modes():
                tensor = tensor.detach().clone()
        self._read_only_addresses.add(tensor.data_ptr())
        return self._bind_tensor(tensor, node)

    def make_example(self, node: Node) -> Tensor:
        """Return a new `(batch_size, hidden_size)` tensor that is bound to `node`."""
        with disable_dispatch_modes():
            return self._bind_tensor(torch.ones(self.shape, dtype=torch.float32, device="cpu"), node)

    def get_node(self, tensor: Tensor) -> Node:
        """Return the node that `tensor` is bound to."""
        if tensor.data_ptr() not in self._nodes:
            raise NotFusableError("it uses a tensor that was computed outside torch's Python functions")
        return self._nodes[tensor.data_ptr()]

    def trace_backward(
        self, outputs: Sequence[Tensor], grad_outputs: Sequence[Node], inputs: Sequence[Tensor]
    ) -> list[Node]:
        """Run autograd from `outputs`, whose gradients are `grad_outputs`, and return the gradient of each input."""
        gradients: Sequence[Tensor | None] = [None] * len(inputs)
        self._is_in_backward = True
        root = _BackwardRoot.apply([self.make_example(node) for node in grad_outputs], *outputs)
        if root.requires_grad:
            gradients = torch.autograd.grad(root, inputs, allow_unused=True, retain_graph=True)
        return [ZERO if gradient is None else self.get_node(gradient) for gradient in gradients]

    def release_tensors(self) -> None:
        """Break the reference cycle through the tensors' autograd nodes, which the garbage collector cannot see."""
        self._live_tensors.clear()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        is_in_place = is_mutating_op(func)
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise NotFusableError(f"it draws random numbers (aten.{name})")
        if is_in_place and ("out" in kwargs or args[0].data_ptr() in self._read_only_addresses):
            raise NotFusableError(f"it modifies a captured tensor with aten.{name}")
        functional_name = name.removesuffix("_") if is_in_place else name
        if func.namespace == "aten" and functional_name in aten.LOWERINGS:
            operands = [self._convert_argument(arg) for arg in args]
            keywords = {key: self._convert_argument(arg) for key, arg in kwargs.items()}
            node = as_node(aten.LOWERINGS[functional_name](*operands, **keywords))
        elif name == "sum" and self._is_in_backward:
            # Backward is linear, so the sum for a broadcast parameter is deferred to the kernel's reduction over rows.
            node = self.get_node(args[0])
        elif name == "lift_fresh" and args[0].numel() == 1:
            node = as_node(args[0].item())
        elif is_in_place and hasattr(torch.ops.aten, name[:-1]):
            with self:
                return args[0].copy_(getattr(torch.ops.aten, name[:-1])(*args, **kwargs))
        elif (
            func in decomposition_table
            and not is_in_place
            and (torch.Tag.pointwise in func.tags or name.endswith(aten.UNTAGGED_POINTWISE_SUFFIXES))
        ):
            # A decomposition's wrappers only promote types, and import SymPy to do it.
            with self:
                return inspect.unwrap(decomposition_table[func])(*args, **kwargs)
        elif name == aten.READ_SCALAR_OP:
            raise NotFusableError(f"it reads a tensor's value in Python (aten.{name})")
        else:
            raise NotFusableError(f"it calls aten.{name}, which has no fused form")
        result = func(*args, **kwargs)
        self._check_result(name, result)
        return self._bind_tensor(result, aten.convert_to_bool(node) if result.dtype == torch.bool else node)

    def _convert_argument(self, arg: object) -> object:
        return self.get_node(arg) if isinstance(arg, Tensor) else arg

    def _check_result(self, name: str, result: Tensor) -> None:
        is_number = (name == "where" and result.dtype == torch.int64) or (not result.dim() and name != aten.CAST_OP)
        if result.dtype not in (torch.float32, torch.bool) and not is_number:
            raise NotFusableError(f"it computes in {result.dtype} (aten.{name})")
        if result.shape != self.shape and not is_scalar_or_per_unit(result, self.shape[1]) and result.numel():
            raise NotFusableError(f"it is not element-wise: aten.{name} returns the shape {tuple(result.shape)}")


def is_scalar_or_per_unit(tensor: Tensor, hidden_size: int) -> bool:
    """Return whether `tensor` has one element, or `hidden_size` elements along its last axis and no others."""
    return tensor.numel() == 1 or (tensor.numel() == hidden_size == tensor.shape[-1])


class _BackwardRoot(torch.autograd.Function):
    """A scalar whose backward returns `grad_outputs`. Passing them to `autograd.grad` would import SymPy."""

    @staticmethod
    def forward(ctx: Any, grad_outputs: list[Tensor], *outputs: Tensor) -> Tensor:
        ctx.grad_outputs = grad_outputs
        return torch.zeros((), dtype=torch.float32, device="cpu")

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.grad_outputs


@contextmanager
def record_ops(batch_size: int, hidden_size: int) -> Iterator[OpRecorder]:
    """Yield an active `OpRecorder`, with autograd enabled and the caller's modes and saved-tensor hooks suspended."""
    with (
        disable_dispatch_modes(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autograd.set_detect_anomaly(False),
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda tensor: tensor),
        OpRecorder(batch_size, hidden_size) as recorder,
    ):
        try:
            yield recorder
        finally:
            recorder.release_tensors()
