"""Traces an activation and its derivatives, and reuses a trace only while it is valid.

There are three levels, from fastest to slowest: look up the module's fingerprint; run it once and look up its torch
calls; or trace its ATen ops.
"""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from gatewise._utils.torch_internals import (
    MISSING_TRACING_NAME,
    disable_dispatch_modes,
    may_have_hooks,
    suspend_gradient_hooks,
)
from gatewise.cells import Activation
from gatewise.exceptions import NotFusableError
from gatewise.kernels.cache import LruCache
from gatewise.kernels.ir.activation import ARGUMENT, RESULT_GRADIENT, ActivationGraph, ActivationParameter
from gatewise.kernels.ir.graph import ZERO, make_leaf
from gatewise.kernels.tracing.call_recorder import CallRecorder, CallTrie, UnknownCallError
from gatewise.kernels.tracing.fingerprint import Function, compute_fingerprint, is_constant_formula
from gatewise.kernels.tracing.op_recorder import is_scalar_or_per_unit, record_ops
from gatewise.kernels.tracing.state.snapshot import (
    EMPTY_SNAPSHOT,
    StateChangedError,
    StateSnapshot,
    get_current_snapshot,
    get_global_random_state,
)

_EXAMPLE_BATCH_SIZE = 2
_MAX_GRAPH_COUNT = 1024
_MAX_CALL_COUNT = 16 * _MAX_GRAPH_COUNT
_TRACEABLE_DTYPES = (torch.float32, torch.bfloat16, torch.float16)

LayerGraphs = tuple[ActivationGraph, ActivationGraph]
"""The graphs of the gate and of the candidate."""
LayerTrace = tuple[LayerGraphs, Sequence[Tensor]]
"""Those graphs, and the tensors that the gate captures followed by those that the candidate captures."""
_Trace = tuple[ActivationGraph, CallRecorder]

_intern_graph = lru_cache(_MAX_GRAPH_COUNT)(ActivationGraph)
_get_fingerprint_entry = LruCache[ActivationGraph](_MAX_GRAPH_COUNT).get_entry
# The modules whose fingerprint is only their type, such as the default activations, skip computing it.
_graphs_by_type: dict[type, ActivationGraph] = {}
_graphs_by_calls = CallTrie(_MAX_CALL_COUNT)
_tracing_lock = threading.RLock()


def trace_activations(gate: nn.Module, candidate: nn.Module, batch_size: int, hidden_size: int) -> LayerTrace:
    """Call `trace_activation` for `gate` and `candidate`. A `NotFusableError` names the one that failed."""
    role, module = "gate", gate
    try:
        gate_graph, gate_parameters = trace_activation(gate, batch_size, hidden_size)
        role, module = "candidate", candidate
        candidate_graph, candidate_parameters = trace_activation(candidate, batch_size, hidden_size)
    except NotFusableError as error:
        raise NotFusableError(f"the {role} {module!r} cannot be fused: {error}") from None
    return (gate_graph, candidate_graph), (*gate_parameters, *candidate_parameters)


def trace_activation(module: nn.Module, batch_size: int, hidden_size: int) -> tuple[ActivationGraph, Sequence[Tensor]]:
    """Trace the function that `module` computes in its current state.

    Args:
        module: The activation.
        batch_size: The first dimension of its input.
        hidden_size: The second dimension of its input.

    Returns:
        The graph, and the tensor for each of the graph's parameters.

    Raises:
        NotFusableError: If `module` is not a deterministic, element-wise function without side effects or hooks.
    """
    if may_have_hooks(module):
        raise NotFusableError("it has hooks, which must run at every step")
    if (graph := _graphs_by_type.get(type(module))) is not None and "forward" not in module.__dict__:
        return graph, ()
    fingerprint, tensors = compute_fingerprint(module)
    if fingerprint is not None:
        entry = _get_fingerprint_entry(fingerprint, hidden_size)
        if entry.value is not None:
            return entry.value, tensors
    if MISSING_TRACING_NAME:
        raise NotFusableError(f"the installed torch has no {MISSING_TRACING_NAME}")
    # A module with a fingerprint reaches no mutable state.
    snapshot = get_current_snapshot(module) if fingerprint is None else EMPTY_SNAPSHOT
    try:
        with snapshot:
            cached_trace = _find_trace_by_calls(module, batch_size, hidden_size)
        graph, recorder = cached_trace or _trace_and_validate(module, batch_size, hidden_size, snapshot)
    except StateChangedError:
        graph, recorder = _trace_after_state_change(module, batch_size, hidden_size, snapshot)
    captured_tensors = recorder.captured_tensors
    if fingerprint is not None and len(captured_tensors) == len(tensors) and (tensors or not recorder.reads_shape):
        entry.value = graph
        if is_constant_formula(module):
            _graphs_by_type[type(module)] = graph
    return graph, captured_tensors


def trace_formula(formula: Activation) -> ActivationGraph:
    """Trace one of gatewise's own formulas, which has no state and no hooks to check."""
    return _trace_ops(formula, _EXAMPLE_BATCH_SIZE, hidden_size=2)[0]


def _find_trace_by_calls(module: nn.Module, batch_size: int, hidden_size: int) -> _Trace | None:
    """Run `module` once, and return the cached graph for the torch calls that it makes, if there is one."""
    if torch.is_autocast_enabled("cpu"):
        with torch.autocast("cpu", enabled=False):  # As in `record_ops`.
            return _find_trace_by_calls(module, batch_size, hidden_size)
    recorder = CallRecorder(lambda tensor, _: _make_traceable(tensor), _graphs_by_calls)
    try:
        recorder.run_activation(module.forward, _get_example(hidden_size).clone())
    except UnknownCallError:
        return None
    context = _make_context_key(module, recorder, batch_size, hidden_size)
    graph = _graphs_by_calls.get_entry(recorder.trie_node, context).value
    return None if graph is None or recorder.has_custom_backward else (graph, recorder)


@lru_cache(64)
def _get_example(hidden_size: int) -> Tensor:
    """Return a shared example input. Cloning it takes less time than filling a new one."""
    with torch.inference_mode(False), disable_dispatch_modes():
        return torch.ones(_EXAMPLE_BATCH_SIZE, hidden_size, dtype=torch.float32, device="cpu")


def _make_traceable(tensor: Tensor) -> Tensor:
    """Return a float32 CPU tensor with the shape of `tensor`. A trace does not depend on its values."""
    if tensor.dtype not in _TRACEABLE_DTYPES or (tensor.is_cpu and tensor.dtype is torch.float32):
        return tensor
    with disable_dispatch_modes():
        return torch.ones(tensor.shape, dtype=torch.float32, device="cpu", requires_grad=tensor.requires_grad)


def _make_context_key(module: nn.Module, recorder: CallRecorder, batch_size: int, hidden_size: int) -> Any:
    """Identify the code and its context. Code that makes the same calls here may differ for another shape or mode."""
    code = getattr(module.function, "__code__", None) if isinstance(module, Function) else None
    return type(module), code, hidden_size, recorder.reads_shape and batch_size, torch.is_grad_enabled()


def _trace_after_state_change(module: nn.Module, batch_size: int, hidden_size: int, snapshot: StateSnapshot) -> _Trace:
    """Trace `module` if the change since `snapshot` does not recur. Otherwise restore `snapshot` and raise.

    A change does not recur if another thread made it, or if it initialises a cache without affecting the result.
    """
    try:
        changed_state = StateSnapshot(module)
        snapshot.restore_state()
        first_graph: ActivationGraph | None = _trace_ops(module.forward, batch_size, hidden_size)[0]
        if snapshot.find_change() is None:  # The change is not reproducible, so it is another thread's.
            changed_state.restore_state()
            first_graph, snapshot = None, changed_state
        initialised_state = StateSnapshot(module)
        graph, recorder = _trace_and_validate(module, batch_size, hidden_size, initialised_state)
        # A tensor that the module stored while it was traced holds example values.
        if first_graph not in (None, graph) or not initialised_state.tensor_ids <= snapshot.tensor_ids:
            raise StateChangedError(snapshot.find_change() or "a cached value")
    except BaseException:
        snapshot.restore_state()
        raise
    return graph, recorder


def _trace_and_validate(module: nn.Module, batch_size: int, hidden_size: int, snapshot: StateSnapshot) -> _Trace:
    """Trace `module` and cache the graph. Every run is checked against `snapshot`, as two changes may cancel."""
    random_state = get_global_random_state()
    with snapshot:
        graph, recorder = _trace_ops(module.forward, _EXAMPLE_BATCH_SIZE, hidden_size)
    if not snapshot.is_complete():
        snapshot = StateSnapshot(module)
    for other_batch_size in {_EXAMPLE_BATCH_SIZE + 1, batch_size if recorder.reads_shape else _EXAMPLE_BATCH_SIZE + 1}:
        with snapshot:
            other_graph, _ = _trace_ops(module.forward, other_batch_size, hidden_size)
        if other_graph is not graph:
            raise NotFusableError("it changes from call to call, or with the batch size")
    with snapshot:
        inference_graph, _ = _trace_ops(module.forward, _EXAMPLE_BATCH_SIZE, hidden_size, requires_grad=False)
    if inference_graph.result is not graph.result:
        raise NotFusableError("it computes another function when gradients are disabled")
    if snapshot.has_module and get_global_random_state() != random_state:
        raise StateChangedError("a global random generator")
    if not (recorder.has_custom_backward and torch.is_grad_enabled()):
        context = _make_context_key(module, recorder, batch_size, hidden_size)
        _graphs_by_calls.insert_path([*recorder.calls, context], graph)
    return graph, recorder


def _trace_ops(activation: Activation, batch_size: int, hidden_size: int, requires_grad: bool = True) -> _Trace:
    """Record one forward pass of `activation`, and one backward pass if `requires_grad`."""
    with _tracing_lock, record_ops(batch_size, hidden_size) as op_recorder:
        bound_tensors: dict[int, Tensor] = {}

        def bind_parameter(tensor: Tensor, index: int) -> Tensor:
            if tensor.dtype not in _TRACEABLE_DTYPES or not is_scalar_or_per_unit(tensor, hidden_size):
                raise NotFusableError(
                    f"it holds a {tensor.dtype} tensor of shape {tuple(tensor.shape)}; "
                    f"expected float32 with 1 or {hidden_size} elements"
                )
            leaf = make_leaf("parameter", index)
            bound_tensors[id(tensor)] = op_recorder.bind_parameter(_make_traceable(tensor), leaf)
            return bound_tensors[id(tensor)]

        argument = op_recorder.make_example(ARGUMENT).requires_grad_(requires_grad)
        with torch.set_grad_enabled(requires_grad):
            recorder = CallRecorder(bind_parameter)
            result = recorder.run_activation(activation, argument.clone())
        result_node, captured_tensors = op_recorder.get_node(result), recorder.captured_tensors
        if not requires_grad:
            return ActivationGraph(result_node, ZERO, ()), recorder
        trainable = [tensor for tensor in captured_tensors if tensor.requires_grad and not tensor.is_inference()]
        if len(trainable) > 1 and not all(tensor.is_leaf for tensor in trainable):
            raise NotFusableError("it holds several trainable tensors, and one may be computed from another")
        if trainable and recorder.has_detached_substitute:
            raise NotFusableError("a custom backward can take a trainable tensor only in float32 on the CPU")
        with suspend_gradient_hooks(trainable):
            inputs = [argument, *(bound_tensors[id(tensor)] for tensor in trainable)]
            gradient, *parameter_gradients = op_recorder.trace_backward([result], [RESULT_GRADIENT], inputs)
    gradients_by_id = dict(zip(map(id, trainable), parameter_gradients, strict=True))
    parameters = tuple(ActivationParameter(x.numel() > 1, gradients_by_id.get(id(x))) for x in captured_tensors)
    return _intern_graph(result_node, gradient, parameters), recorder
