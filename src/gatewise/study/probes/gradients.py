"""The probes that need the backward pass."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gatewise.exceptions import ParameterError
from gatewise.study.probes.context import LossFunction, open_probe_context
from gatewise.study.probes.histograms import ValueSink, compute_histograms
from gatewise.study.probes.step_hooks import StepRecord, install_step_hooks


def gradient_histograms(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    loss: LossFunction | None = None,
    bins: int = 40,
    training: bool = False,
    **inputs: Any,
) -> pd.DataFrame:
    """Compute a histogram of the gradient of the mean loss for each weight matrix.

    Args:
        model: A torch module or a fitted estimator.
        X: The input, in a form that `gatewise.study.probes` lists.
        y: An estimator's labels or targets, or a module's class indices or float targets, with samples first. A
            `Forecaster` needs none.
        loss: A function of ``(outputs, y)`` that returns the batch mean or one value per sample. The default is
            cross-entropy for class indices, the squared error for floats, and without `y` the output's mean square.
            For an estimator, the squared error is in the units of the targets.
        bins: The number of bins of each histogram.
        training: Whether to run in training mode, with dropout and batch statistics.
        **inputs: Keyword arguments for the module, such as `lengths` or `mask`.

    Returns:
        One row per weight matrix and bin. The columns are `layer` (the parameter's name), the bin's edges `left` and
        `right`, `count`, and `not_finite`, the number of that gradient's NaN and infinite values.

    Raises:
        ParameterError: If `model` has no weight matrix, the loss has no gradient, or `bins` is invalid.
        DataError: If `y` does not match `X` or the outputs.

    Examples:
        >>> table = gradient_histograms(torch.nn.Linear(3, 2), torch.randn(10, 3), torch.arange(10) % 2)
        >>> table.groupby("layer")["count"].sum().to_dict()
        {'weight': 6}
    """
    with open_probe_context(model, X, y, training, inputs, enable_grad=True) as context:
        weights = {name: p for name, p in context.module.named_parameters() if p.dim() > 1 and p.requires_grad}
        if not weights:
            raise ParameterError(f"{type(model).__name__} has no weight matrix")
        totals, sample_count = {name: torch.zeros_like(weight) for name, weight in weights.items()}, 0
        for batch_loss, batch_size in context.iterate_losses(loss):
            gradients = torch.autograd.grad(batch_loss, list(weights.values()), materialize_grads=True)
            for total, gradient in zip(totals.values(), gradients, strict=True):
                total.add_(gradient, alpha=batch_size)
            sample_count += batch_size

    def emit_values(sink: ValueSink) -> None:
        for name, total in totals.items():
            sink((name,), total / sample_count)

    return compute_histograms(emit_values, ["layer"], bins)


def gradient_through_time(
    model: Any, X: Any, y: Any = None, *, loss: LossFunction | None = None, training: bool = False, **inputs: Any
) -> pd.DataFrame:
    """Compute the norm of the gradient of a sample's loss with respect to the state at each time step.

    Args:
        model: A torch module or a fitted estimator.
        X: The input, in a form that `gatewise.study.probes` lists.
        y: The targets, as for `gradient_histograms`.
        loss: The loss function, as for `gradient_histograms`.
        training: Whether to run in training mode, with dropout and batch statistics.
        **inputs: Keyword arguments for the module, such as `lengths` or `mask`.

    Returns:
        One row per layer and step. The columns are `layer`, `steps_back`, which is 0 at the last valid step that the
        direction reads, and `norm`, the mean over the samples. The rows for an LSTM's cell state have the suffix
        ``" memory"`` in `layer`.

    Raises:
        ParameterError: If `model` has no GRU or LSTM, or the loss has no gradient.
        DataError: If `y` does not match `X` or the outputs.

    Examples:
        >>> table = gradient_through_time(torch.nn.GRU(3, 8), torch.randn(20, 4, 3), loss=lambda out, _: out[1].sum(-1))
        >>> len(table), round(float(table["norm"][0]) ** 2, 3)
        (20, 8.0)
    """
    # For each state name, the sequences in this batch. A step has shape (2, batch_size): the norms and the valid mask.
    sequences: defaultdict[str, list[list[Tensor]]] = defaultdict(list)

    def store_norms(step: Tensor, gradient: Tensor | None) -> None:
        if gradient is not None:
            step[0] = gradient.cpu().double().norm(dim=1)  # Squares of a vanishing gradient underflow in float32.

    def register_step(record: StepRecord) -> None:
        for state, name in zip(record.states, (record.layer, f"{record.layer} memory"), strict=False):
            step = torch.zeros(2, len(state), dtype=torch.float64)
            step[1] = 1 if record.valid_mask is None else record.valid_mask
            if record.starts_sequence or not sequences[name] or sequences[name][-1][-1].shape != step.shape:
                sequences[name].append([])
            sequences[name][-1].append(step)
            if state.requires_grad:
                state.register_hook(partial(store_norms, step))

    totals: dict[str, pd.DataFrame] = {}
    with open_probe_context(model, X, y, training, inputs, enable_grad=True) as context:
        if not install_step_hooks(context.module, register_step):
            raise ParameterError(f"{type(model).__name__} has no GRU or LSTM, so it has no gradient through time")
        weights = [weight for weight in context.module.parameters() if weight.requires_grad]
        for batch_loss, _ in context.iterate_losses(loss):
            torch.autograd.grad(batch_loss, weights, allow_unused=True)
            for name, state_sequences in sequences.items():
                for sums in map(_sum_by_steps_back, state_sequences):
                    totals[name] = totals[name].add(sums, fill_value=0) if name in totals else sums
            sequences.clear()
    rows = [(name, *row) for name, sums in totals.items() for row in (sums["norm"] / sums["count"]).items()]
    return pd.DataFrame(rows, columns=["layer", "steps_back", "norm"])


def _sum_by_steps_back(steps: list[Tensor]) -> pd.DataFrame:
    norms, mask = torch.stack(steps[::-1], dim=1).numpy()
    is_valid = mask > 0
    steps_back = (is_valid.cumsum(axis=0) - 1)[is_valid]
    # The loss is a batch mean, so the gradient of one sample's loss is `batch_size` times as large.
    norm_sums = np.bincount(steps_back, norms[is_valid]) * is_valid.shape[1]
    return pd.DataFrame({"norm": norm_sums, "count": np.bincount(steps_back)})
