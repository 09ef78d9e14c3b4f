"""Records the torch calls that an activation makes, as a fast check that a cached trace is still valid.

The Python state that an activation reads (attributes, closures, globals) affects its result only through these calls
and their arguments. Equal sequences of calls therefore compute the same function.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gatewise._utils.containers import map_leaves
from gatewise.cells import Activation
from gatewise.exceptions import NotFusableError
from gatewise.kernels.cache import LruCache
from gatewise.kernels.tracing.fingerprint import get_tensor_signature

_VALUE_READERS = {Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__}
_SHAPE_READERS = {Tensor.size, Tensor.numel, Tensor.__len__, torch.numel, Tensor.shape.__get__}  # type: ignore[attr-defined]
_HOOK_INSTALLERS = {Tensor.register_hook, Tensor.grad_fn.__get__}  # type: ignore[union-attr]
_SPECIAL_FUNCTIONS = _VALUE_READERS | _SHAPE_READERS | _HOOK_INSTALLERS


class CallTrie(LruCache[Any]):
    """Maps sequences of calls to values. Each entry is a node, keyed by its parent (None for the root) and a call."""

    def insert_path(self, calls: Sequence[Hashable], value: object) -> None:
        """Mark every prefix of `calls` as known, and store `value` at the last node."""
        node = self.get_entry(None, calls[0])
        for call in calls[1:]:
            node.value = True
            node = self.get_entry(node, call)
        node.value = value


class UnknownCallError(BaseException):
    """Stops an activation before a call that might draw random numbers or change state. It must not catch this."""


class CallRecorder(TorchFunctionMode):
    """Runs an activation once, and records its torch calls and the tensors that it captures, such as parameters.

    Args:
        on_capture: Maps a captured tensor and its index to the tensor that the calls use instead.
        known_calls: If set, a call that leaves this trie raises `UnknownCallError` before it runs.

    Attributes:
        calls: The recorded calls. Empty if `known_calls` is set.
        trie_node: The node of `known_calls` that the calls so far lead to.
        captured_tensors: The tensors other than the input that the activation uses, in order of first use.
        reads_shape: Whether the activation reads the shape of a tensor.
        has_custom_backward: Whether backward may run Python code that `calls` omits: an autograd function or a hook.
        has_detached_substitute: Whether a tensor that requires a gradient was substituted inside an autograd function,
            whose backward still leads to the original.
    """

    def __init__(self, on_capture: Callable[[Tensor, int], Tensor], known_calls: CallTrie | None = None) -> None:
        self.calls: list[Hashable] = []
        self.trie_node: object = None
        self.captured_tensors: list[Tensor] = []
        self.reads_shape = False
        self.has_custom_backward = False
        self.has_detached_substitute = False
        self._on_capture, self._known_calls = on_capture, known_calls
        self._substitutes: dict[int, Tensor] = {}
        self._tensors: list[Tensor] = []
        self._labels: dict[int, tuple[int]] = {}
        self._is_grad_enabled = torch.is_grad_enabled()

    def run_activation(self, activation: Activation, x: Tensor) -> Tensor:
        """Return `activation(x)`, and raise `NotFusableError` unless it has the shape and dtype of `x`."""
        self._assign_label(x)
        with self:
            result = activation(x)
        if not isinstance(result, Tensor) or result.shape != x.shape or result.dtype != x.dtype:
            raise NotFusableError("it does not return a tensor of its input's shape and dtype")
        self._record_call(self._encode_argument(result))
        return result

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _SPECIAL_FUNCTIONS:
            if func in _VALUE_READERS:
                raise NotFusableError(f"it reads a tensor's value in Python ({func.__name__})")
            self.reads_shape |= func in _SHAPE_READERS
            if self._is_grad_enabled and func in _HOOK_INSTALLERS:
                self.has_custom_backward = True
                if self._known_calls is not None:  # Such a trace is never cached, and the trie must not hold the hook.
                    raise UnknownCallError
        if self._is_grad_enabled and not torch.is_grad_enabled():
            self.has_custom_backward = True
        labels = self._labels
        self._record_call((func, *[labels.get(id(arg)) or self._encode_argument(arg) for arg in args]))
        if kwargs:
            self._record_call((*kwargs, *map(self._encode_argument, kwargs.values())))
        if self._substitutes:
            args, kwargs = map_leaves(self._substitute_tensor, Tensor, (args, kwargs))
        result = func(*args, **kwargs) if kwargs else func(*args)
        if isinstance(result, Tensor):
            labels[id(result)] = (len(self._tensors),)
            self._tensors.append(result)
        return result

    def _substitute_tensor(self, tensor: Tensor) -> Tensor:
        substitute = self._substitutes.get(id(tensor), tensor)
        if substitute is not tensor and tensor.requires_grad and self._is_grad_enabled and not torch.is_grad_enabled():
            self.has_detached_substitute = True
        return substitute

    def _record_call(self, call: Hashable) -> None:
        if self._known_calls is None:
            self.calls.append(call)
            return
        # An unknown node has no children, so an activation that catches the error cannot match a later call.
        self.trie_node = node = self._known_calls.get_entry(self.trie_node, call)
        if node.value is None:
            raise UnknownCallError

    def _assign_label(self, tensor: Tensor) -> None:
        self._labels[id(tensor)] = (len(self._tensors),)
        self._tensors.append(tensor)

    def _encode_argument(self, arg: object) -> Hashable:
        """Return a hashable value for `arg`. That of an unhashable object equals no other."""
        if label := self._labels.get(id(arg)):
            return label
        if type(arg) is float or type(arg) is int:
            return arg
        if isinstance(arg, Tensor):
            self._record_capture(arg)
            return self._labels[id(arg)]
        if isinstance(arg, list | tuple):
            return (list, *map(self._encode_argument, arg))
        return arg if type(arg).__hash__ is not None else object()

    def _record_capture(self, tensor: Tensor) -> None:
        if (substitute := self._on_capture(tensor, len(self.captured_tensors))) is not tensor:
            self._substitutes[id(tensor)] = substitute
        self._assign_label(tensor)
        self.captured_tensors.append(tensor)
        self._record_call(get_tensor_signature(tensor))


class ReparametrizedActivation(nn.Module):
    """Runs `activation` with `tensors` in place of the tensors that it captures."""

    def __init__(self, activation: nn.Module, tensors: Sequence[Tensor]) -> None:
        super().__init__()
        self.activation, self.tensors = activation, tensors

    def forward(self, x: Tensor) -> Tensor:
        recorder = CallRecorder(lambda _, index: self.tensors[index])
        result = recorder.run_activation(self.activation, x)
        if recorder.has_custom_backward and any(tensor.requires_grad for tensor in self.tensors):
            raise NotFusableError(
                f"{self.activation!r} has both a custom backward and trainable parameters; "
                'double backward through it needs backend="reference"'
            )
        return result
