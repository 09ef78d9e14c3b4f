"""The probes that need only the forward pass."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from gatewise.cells import Activation
from gatewise.exceptions import ParameterError
from gatewise.study.probes.context import ProbeContext, open_probe_context
from gatewise.study.probes.histograms import ValueSink, compute_histograms
from gatewise.study.probes.layer_hooks import LayerHooks, LayerOutput
from gatewise.study.probes.step_hooks import ActivationCall, StepRecord, install_step_hooks

_STEPS_PER_CHUNK = 32
_SATURATION_TOLERANCE = 0.1  # A fraction of the range of a bounded function, and otherwise absolute.


def gate_values(model: Any, X: Any, *, bins: int = 40, training: bool = False, **inputs: Any) -> pd.DataFrame:
    """Compute a histogram of each gate of each GRU and LSTM, without the padding.

    This includes `GRUCell` and `LSTMCell`. Each layer of a stack and each direction has its own name, such as
    ``"encoder layer 1 reverse"``. A high update gate keeps the old state in `GRU`, but selects the candidate in
    `SSTGRU`.

    Args:
        model: A torch module or a fitted estimator.
        X: The input, in a form that `gatewise.study.probes` lists.
        bins: The number of bins of each histogram.
        training: Whether to run in training mode, with dropout and batch statistics.
        **inputs: Keyword arguments for the module, such as `lengths` or `mask`.

    Returns:
        One row per layer, gate and bin. The columns are `layer`, `gate`, the bin's edges `left` and `right`, `count`,
        and `not_finite`, the number of that gate's NaN and infinite values.

    Raises:
        ParameterError: If `model` has no GRU or LSTM, or `bins` is not a positive integer.

    Examples:
        >>> table = gate_values(torch.nn.GRU(3, 8), torch.randn(20, 4, 3))
        >>> table.groupby("gate", sort=False)["count"].sum().to_dict()
        {'reset': 640, 'update': 640, 'candidate': 640}
    """

    def emit_values(sink: ValueSink) -> None:
        with open_probe_context(model, X, None, training, inputs) as context:
            if not _emit_gate_calls(context, lambda key, call: sink(key, call.output)):
                raise ParameterError(f"{type(model).__name__} has no GRU or LSTM, so it has no gates")

    return compute_histograms(emit_values, ["layer", "gate"], bins)


def saturation(model: Any, X: Any, *, training: bool = False, **inputs: Any) -> pd.DataFrame:
    """Measure how often each gate and activation module is saturated.

    A value is saturated if it is in the outer tenth of a bounded function's range. For a function that is bounded on
    one side, it is saturated at the limit, or within 0.1 of the limit for an input beyond ±1. The limits are
    found by evaluating the function, so a custom activation is supported.

    Args:
        model: A torch module or a fitted estimator.
        X: The input, in a form that `gatewise.study.probes` lists.
        training: Whether to run in training mode, with dropout and batch statistics.
        **inputs: Keyword arguments for the module, such as `lengths` or `mask`.

    Returns:
        One row per gate and activation module. The columns are `layer`, `gate` (``"activation"`` for a module), the
        number of `units`, the `mean` value, the fractions `low` and `high` of values that are saturated at each end,
        and the fraction `dead` of units that are always saturated at one end.

    Raises:
        ParameterError: If `model` runs no GRU, LSTM or activation module.

    Examples:
        >>> saturation(torch.nn.ReLU(), torch.tensor([[-1.0, 2.0], [-3.0, -4.0]]))
          layer        gate  units  mean   low  high  dead
        0  ReLU  activation      2   0.5  0.75   0.0   0.5
    """
    counters: dict[tuple[str, str, int], _SaturationCounter] = {}

    def count_call(name: tuple[str, str], call: ActivationCall | None) -> None:
        if call is not None and len(call.output):
            if (key := (*name, call.output.shape[1])) not in counters:
                counters[key] = _SaturationCounter(call.function, call.input)
            counters[key].add_call(call)

    with open_probe_context(model, X, None, training, inputs) as context:
        _emit_gate_calls(context, count_call)
    with open_probe_context(model, X, None, training, inputs) as context:
        LayerHooks(context.module, lambda output: count_call((output.layer, "activation"), output.activation_call))
        deque(context.iterate_outputs(), maxlen=0)
    if not counters:
        raise ParameterError(
            f"{type(model).__name__} ran no GRU, LSTM or activation module. A probe observes modules such as "
            "torch.nn.ReLU(), but not calls to functions such as torch.relu."
        )
    return pd.DataFrame({"layer": key[0], "gate": key[1]} | counters[key].compute_summary() for key in counters)


def activation_histograms(model: Any, X: Any, *, bins: int = 40, training: bool = False, **inputs: Any) -> pd.DataFrame:
    """Compute a histogram of each layer's outputs, without the padding.

    Args:
        model: A torch module or a fitted estimator.
        X: The input, in a form that `gatewise.study.probes` lists.
        bins: The number of bins of each histogram.
        training: Whether to run in training mode, with dropout and batch statistics.
        **inputs: Keyword arguments for the module, such as `lengths` or `mask`.

    Returns:
        One row per layer and bin, with the layers in execution order. The columns are `layer`, the bin's edges `left`
        and `right`, `count`, and `not_finite`, the number of that layer's NaN and infinite values.

    Raises:
        ParameterError: If `bins` is not a positive integer.

    Examples:
        >>> net = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh())
        >>> activation_histograms(net, torch.randn(10, 3)).groupby("layer")["count"].sum().to_dict()
        {'0': 80, '1': 80}
    """

    def emit_values(sink: ValueSink) -> None:
        with open_probe_context(model, X, None, training, inputs) as context:
            LayerHooks(context.module, lambda output: sink((output.layer,), output.valid_rows))
            deque(context.iterate_outputs(), maxlen=0)

    return compute_histograms(emit_values, ["layer"], bins)


def layer_outputs(model: Any, X: Any, **inputs: Any) -> dict[str, NDArray[np.float32]]:
    """Compute each layer's output for each sample, averaged over the valid steps or the pixels.

    Args:
        model: A torch module or a fitted estimator. It runs in evaluation mode.
        X: The input, in a form that `gatewise.study.probes` lists.
        **inputs: Keyword arguments for the module, such as `lengths` or `mask`.

    Returns:
        An array of shape `(sample_count, unit_count)` for each layer name, in execution order.

    Examples:
        >>> layer_outputs(torch.nn.GRU(3, 8), torch.randn(20, 4, 3))["GRU"].shape
        (4, 8)
    """
    batch_means: dict[str, Tensor] = {}

    def store_mean(output: LayerOutput) -> None:
        values, mask = torch.atleast_2d(output.values), output.valid_mask
        if mask is not None:
            values = values.where(mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        elif values.dim() > 2:
            values = values.flatten(1, -2).mean(1)
        batch_means[output.layer] = values.to("cpu", torch.float32, copy=True)

    chunks, sample_indices = defaultdict(list), []
    with open_probe_context(model, X, None, False, inputs) as context:
        LayerHooks(context.module, store_mean)
        for batch, _ in context.iterate_outputs():
            sample_indices += [] if batch.sample_indices is None else list(batch.sample_indices)
            for layer, values in batch_means.items():
                chunks[layer].append(values.numpy())
    # The last axis of a layer before the first convolution may be time, whose size varies between batches.
    outputs = {layer: np.concatenate(parts) for layer, parts in chunks.items() if len({p.shape[1] for p in parts}) == 1}
    order = np.argsort(sample_indices) if sample_indices else np.arange(len(next(reversed(outputs.values()), ())))
    return {layer: values[order] for layer, values in outputs.items() if len(values) == len(order)}


def _emit_gate_calls(context: ProbeContext, sink: Callable[[tuple[str, str], ActivationCall], None]) -> bool:
    """Pass each gate's calls to `sink` in chunks of steps, without padding. Return False if there are no gates."""
    buffers: defaultdict[str, list[StepRecord]] = defaultdict(list)

    def flush_steps(steps: list[StepRecord]) -> None:
        selections = [slice(None) if step.valid_mask is None else step.valid_mask for step in steps]
        for gate, first_call in steps[0].gates.items():
            x = torch.cat([step.gates[gate].input[rows] for step, rows in zip(steps, selections, strict=True)])
            y = torch.cat([step.gates[gate].output[rows] for step, rows in zip(steps, selections, strict=True)])
            sink((steps[0].layer, gate), ActivationCall(first_call.function, x, y))
        steps.clear()

    def append_step(step: StepRecord) -> None:
        if len(buffers[step.layer]) == _STEPS_PER_CHUNK:
            flush_steps(buffers[step.layer])
        buffers[step.layer].append(step)

    if not install_step_hooks(context.module, append_step):
        return False
    for _ in context.iterate_outputs(pad=True):
        for steps in filter(None, buffers.values()):
            flush_steps(steps)
    return True


class _SaturationCounter:
    """Counts each unit's values near the limits of `function`. `example` has shape `(row_count, unit_count)`."""

    def __init__(self, function: Activation, example: Tensor) -> None:
        self._limits = []
        for x in (-1e3, 1e3):
            value, limit = (function(example.new_full((1, example.shape[1]), point)) for point in (x, 10 * x))
            self._limits.append(limit.where((limit - value).abs() < 0.01, torch.nan))  # NaN if it does not converge.
        span = (self._limits[1] - self._limits[0]).abs()
        self._is_bounded, self._tolerance = span > 0, _SATURATION_TOLERANCE * span.where(span > 0, 1)
        self._row_count, self._total = 0, 0.0
        self._counts = torch.zeros(2, example.shape[1], dtype=torch.int64, device=example.device)

    def add_call(self, call: ActivationCall) -> None:
        """Count the outputs of `call`, shape `(row_count, unit_count)`."""
        for side, (sign, limit) in enumerate(zip((-1, 1), self._limits, strict=True)):
            distance = (call.output - limit).abs()
            # Functions such as Swish cross their limit of 0 at the origin, where they are not saturated.
            is_in_tail = self._is_bounded | (sign * call.input > 1) | (distance == 0)
            self._counts[side] += ((distance <= self._tolerance) & is_in_tail).sum(0)
        self._row_count += len(call.output)
        self._total += float(call.output.cpu().double().sum())

    def compute_summary(self) -> dict[str, float]:
        """Return the columns units, mean, low, high and dead of the `saturation` table."""
        counts = self._counts.cpu().double()
        (low, high), unit_count = (counts.mean(1) / self._row_count).tolist(), counts.shape[1]
        mean = self._total / (self._row_count * unit_count)
        dead = int((counts == self._row_count).any(0).sum()) / unit_count
        return {"units": unit_count, "mean": mean, "low": low, "high": high, "dead": dead}
