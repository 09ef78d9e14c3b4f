"""Tensor operations that treat NaN as missing, written with operators that ONNX supports."""

import math

import torch
from torch import Tensor


def take_last_steps(values: Tensor, step_count: int) -> Tensor:
    """Take the last `step_count` steps of `(batch, time, ...)` values, left-padded with NaN."""
    padding = values.new_full((values.shape[0], step_count, *values.shape[2:]), math.nan)
    return torch.cat([padding, values], dim=1)[:, -step_count:]


def take_last_observed(values: Tensor) -> Tensor:
    """Take the last value along axis 1 that is not NaN. The result is NaN if there is none."""
    order = torch.arange(values.shape[1], dtype=torch.float32).reshape(-1, *[1] * (values.ndim - 2))
    return values.gather(1, ((~values.isnan()).float() * order).argmax(1, keepdim=True))[:, 0]


def compute_nanmean(values: Tensor) -> Tensor:
    """Compute `torch.nanmean` along axis 1."""
    return fill_nan(values, 0).sum(1) / (~values.isnan()).to(values.dtype).sum(1)


def fill_nan(values: Tensor, fallback: Tensor | float) -> Tensor:
    """Replace NaN in `values` with `fallback`."""
    return torch.where(values.isnan(), fallback, values)
