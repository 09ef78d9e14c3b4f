"""Selects the back end for a layer call. `select_backend` holds every rule, for eager and compiled code alike."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from gatewise._utils.torch_internals import (
    MISSING_TRACING_NAME,
    find_active_mode,
    is_jit_tracing,
    may_be_in_transform,
    warn_if_missing,
)
from gatewise.cells import Cell
from gatewise.exceptions import FallbackWarning, NotFusableError, ParameterError
from gatewise.kernels.backends.aten import ATEN_BACKEND
from gatewise.kernels.backends.base import Backend, LayerRunner
from gatewise.kernels.backends.call import LayerCall, LayerResult
from gatewise.kernels.backends.cpu.backend import CPU_BACKEND
from gatewise.kernels.backends.fused import get_plan_lookup, run_plan
from gatewise.kernels.backends.operands import OperandMismatchError, Tensors
from gatewise.kernels.backends.reference import REFERENCE_BACKEND, SCAN_BACKEND
from gatewise.kernels.backends.triton.backend import TRITON_BACKEND
from gatewise.kernels.ops import library as library  # Registers the ops, which a precompiled graph calls by name.
from gatewise.kernels.tracing.activation import trace_activation

BackendName = Literal["auto", "fused", "reference", "triton"]
_FUSED_ONLY_NAMES = ("fused", "triton")
_AUTOCAST_DEVICE = "cuda"
_EXPORT_REASON = "an exported program must run any length without gatewise"

# The last fallback reason that was reported for each gate activation.
_reported_reasons: WeakKeyDictionary[nn.Module, str] = WeakKeyDictionary()


class BackendDecision(NamedTuple):
    """The result of `select_backend`.

    Attributes:
        backend: The back end that runs the call.
        reason: Why it was selected, or why a faster one was not.
        run: Runs the call. For a fused back end it holds the activations' traces, so that they are made once.
        should_warn: Whether an activation could not be fused, which the user is likely not to expect.
    """

    backend: Backend
    reason: str
    run: LayerRunner
    should_warn: bool = False


def check_backend(backend: str) -> None:
    """Raise `ParameterError` unless `backend` is a `BackendName`."""
    if backend not in get_args(BackendName):
        raise ParameterError(f"backend must be one of {', '.join(map(repr, get_args(BackendName)))}, got {backend!r}")


def select_backend(call: LayerCall, requested: BackendName = "auto") -> BackendDecision:
    """Decide which back end runs `call`. Dynamo traces this function under `torch.compile`.

    Args:
        call: The layer's arguments.
        requested: The layer's `backend` argument.

    Returns:
        The back end, the reason, and the function that runs `call`.

    Raises:
        NotFusableError: If `requested` is `"fused"` or `"triton"`, and that back end cannot run `call`.
    """
    is_compiling = torch.compiler.is_compiling()
    if is_compiling:
        if torch.compiler.is_exporting():
            return BackendDecision(SCAN_BACKEND, _EXPORT_REASON, SCAN_BACKEND.make_runner(call))
        # Imported here because it imports Dynamo, which takes over a second.
        from gatewise.kernels.ops import dynamo

        dynamo.report_missing_internals()
    if requested == "reference":
        return _select_unfused_backend(call, 'backend="reference" was requested')
    if is_compiling:
        if may_be_in_transform():
            return _select_unfused_backend(call, "a torch.func transform must see every op")
    elif mode := find_active_mode():
        # Under `torch.onnx.export(dynamo=False)`, torch's op keeps the step count dynamic, and a loop would not.
        return _select_unfused_backend(call, f"{mode} must see every op", allow_aten=is_jit_tracing())
    elif not call.layout.batch_size:
        return _select_unfused_backend(call, "the batch is empty")

    backend = TRITON_BACKEND if requested == "triton" or call.input.is_cuda else CPU_BACKEND
    if MISSING_TRACING_NAME:
        warn_if_missing(MISSING_TRACING_NAME)
        reason: str | None = f"the installed torch has no {MISSING_TRACING_NAME}"
    elif requested == "auto" and backend is TRITON_BACKEND and not call.projection_weights:
        reason = 'the GPU kernels have not been run on hardware, so they need backend="triton"'
    else:
        reason = backend.find_unsupported_reason(call)
    if reason:
        if requested in _FUSED_ONLY_NAMES:
            raise NotFusableError(reason)
        return _select_unfused_backend(call, reason, allow_aten=not is_compiling)

    try:
        runner = dynamo.make_runner(backend, call) if is_compiling else backend.make_runner(call)
    except NotFusableError as error:
        if requested in _FUSED_ONLY_NAMES:
            raise
        return _select_unfused_backend(call, str(error), should_warn=not is_compiling)
    return BackendDecision(backend, backend.description, runner)


def _select_unfused_backend(
    call: LayerCall, reason: str, *, allow_aten: bool = False, should_warn: bool = False
) -> BackendDecision:
    use_aten = allow_aten and ATEN_BACKEND.find_unsupported_reason(call) is None
    backend: Backend = ATEN_BACKEND if use_aten else REFERENCE_BACKEND
    return BackendDecision(backend, reason, backend.make_runner(call), should_warn)


def run_layer(call: LayerCall, backend: BackendName) -> LayerResult:
    """Run `call` as `select_backend(call, backend)` decides, and warn once if an activation cannot be fused."""
    decision = select_backend(call, backend)
    if decision.should_warn and _reported_reasons.get(call.gate) != decision.reason:
        _reported_reasons[call.gate] = decision.reason
        warnings.warn(f"{decision.reason}. It runs on the slower reference back end.", FallbackWarning, stacklevel=2)
    return decision.run(_apply_autocast(call) if decision.backend is TRITON_BACKEND else call)


def explain_layer(call: LayerCall, backend: BackendName) -> str:
    """Return the name of the back end that `run_layer(call, backend)` would use, and the reason."""
    try:
        decision = select_backend(call, backend)
    except NotFusableError as error:
        return f'none, as backend="{backend}" raises: {error}'
    return f"{decision.backend.name}: {decision.reason}"


def _apply_autocast(call: LayerCall) -> LayerCall:
    """Cast the tensors of `call` to autocast's dtype, as torch's recurrent layers do on a GPU."""
    if not (torch.is_autocast_enabled(_AUTOCAST_DEVICE) and call.input.device.type == _AUTOCAST_DEVICE):
        return call
    dtype = torch.get_autocast_dtype(_AUTOCAST_DEVICE)

    def cast_tensors(tensors: Tensors) -> list[Any]:
        return [None if tensor is None else tensor.to(dtype) for tensor in tensors]

    x, dropout_mask = cast_tensors((call.input, call.dropout_mask))
    states, weights = cast_tensors(call.states), cast_tensors(call.weights)
    return call._replace(input=x, dropout_mask=dropout_mask, states=states, weights=weights)


def can_use_cached_plan(x: Tensor, backend: BackendName) -> bool:
    """Return whether a cached plan for the input `x` implies that `select_backend` would select that plan again."""
    if not x.is_cuda:
        return (backend == "auto" or backend == "fused") and x.dtype is torch.float32
    return backend in _FUSED_ONLY_NAMES and not torch.is_autocast_enabled(_AUTOCAST_DEVICE)


def run_cached_plan(
    cell: Cell,
    gate: nn.Module,
    candidate: nn.Module,
    batch_first: bool,
    hidden_size: int,
    x: Tensor,
    states: Tensors,
    weights: Tensors,
) -> Sequence[Tensor] | None:
    """Run a layer on the plan of an earlier `run_layer` call. This is the fast path of eager code.

    Requires `can_use_cached_plan`, and a call without padding, dropout or projection. The arguments, which are those
    of `LayerCall`, need no validation, because the plan checks its operands. That saves more time than a small layer
    takes to run.

    Returns:
        The output followed by the final states, or None if no plan matches.
    """
    shape = x.shape
    if find_active_mode() or len(shape) != 3:
        return None
    try:
        batch_size = shape[0 if batch_first else 1]
        gate_graph, gate_parameters = trace_activation(gate, batch_size, hidden_size)
        candidate_graph, candidate_parameters = trace_activation(candidate, batch_size, hidden_size)
        backend_key = TRITON_BACKEND.get_plan_key(x) if x.is_cuda else CPU_BACKEND.get_plan_key(x)
        get_plan_entry = get_plan_lookup(cell, gate_graph, candidate_graph, False)
        layer = get_plan_entry(shape, batch_first, hidden_size, len(weights), backend_key).value
        if layer is None:
            return None
        return run_plan(layer, gate, candidate, [x, None, *states, *gate_parameters, *candidate_parameters, *weights])
    except (NotFusableError, OperandMismatchError):
        return None
