"""Random transformations of a batch of sequences that rarely change a sample's class."""

import math

import torch
from torch import Tensor, nn

# Standard deviations of a time shift, a time scale and two sinusoidal warps, as fractions of the sample length.
_WARP_STDS = (0.03, 0.05, 0.03, 0.015)
_GAIN_STD, _CROSSTALK_STD = 0.1, 0.3
# Crosstalk is quadratic in the channel count, and hundreds of channels are rarely the axes of one sensor.
_MAX_CROSSTALK_CHANNELS = 32


def apply_time_warp(x: Tensor, lengths: Tensor | None, strength: float) -> Tensor:
    """Resample each sample along a random smooth time warp, and multiply each channel by a random gain.

    Args:
        x: Shape `(batch, time, channels)`.
        lengths: Shape `(batch,)`, or None if there is no padding.
        strength: Scales the warp and the gains. 0 leaves `x` unchanged.

    Returns:
        A tensor like `x`, padded with each sample's last step.
    """
    batch_size, step_count, channel_count = x.shape
    # Most samples change little and a few change much, since a small shift already matters in aligned data.
    amplitudes = 2 * strength * torch.rand(batch_size, 1, device=x.device).square()
    last_step = torch.full_like(amplitudes, step_count - 1) if lengths is None else lengths.to(x.device)[:, None] - 1
    time = (torch.arange(step_count, device=x.device) / last_step.clamp(min=1)).clamp(max=1)
    basis = torch.stack([torch.ones_like(time), time - 0.5, (math.pi * time).sin(), (math.tau * time).sin()], dim=1)
    coefficients = amplitudes * torch.randn(batch_size, len(_WARP_STDS), device=x.device) * x.new_tensor(_WARP_STDS)
    warped_time = time + (coefficients[:, None] @ basis)[:, 0]
    positions = (1 - (1 - warped_time.abs()).abs()).clamp(min=0) * last_step  # Reflected at both ends.
    floors, offsets = positions.long(), step_count * torch.arange(batch_size, device=x.device)[:, None]
    rows = [(offsets + steps).flatten() for steps in (floors, (floors + 1).clamp(max=step_count - 1))]
    earlier, later = (x.flatten(0, 1).index_select(0, indices) for indices in rows)
    warped = earlier.lerp_(later, (positions - floors).view(-1, 1)).view_as(x)
    noise = torch.randn(batch_size, 1, channel_count, device=x.device)
    return warped.mul_(1 + _GAIN_STD * amplitudes[..., None] * noise)


def apply_crosstalk(x: Tensor, strength: float) -> Tensor:
    """Add a random linear combination of the channels to each channel, as a rotated sensor would.

    Args:
        x: Shape `(batch, time, channels + 1)`. The last channel, the fraction of missing values, is not mixed.
        strength: Scales the mixing coefficients.

    Returns:
        A tensor like `x`.
    """
    channel_count = x.shape[2] - 1
    if not 1 < channel_count <= _MAX_CROSSTALK_CHANNELS:
        return x
    noise = torch.randn(len(x), channel_count, channel_count, device=x.device)
    mixing = noise * (_CROSSTALK_STD * strength / math.sqrt(channel_count))
    return torch.baddbmm(x, x, nn.functional.pad(mixing, (0, 1, 0, 1)))


def apply_mixup(
    x: Tensor, targets: Tensor, weights: Tensor | None, max_fraction: float
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Interpolate each sample with the previous one in the batch.

    Args:
        x: Shape `(batch, time, channels)`.
        targets: Class probabilities, shape `(batch, class_count)`.
        weights: Sample weights, shape `(batch,)`, or None.
        max_fraction: The upper bound of the uniformly distributed interpolation weight.

    Returns:
        The mixed `x`, `targets` and `weights`.
    """
    fractions = max_fraction * torch.rand(len(x), 1, device=x.device)
    x = torch.lerp(x, x.roll(1, 0), fractions[..., None])
    if weights is not None:
        added_weights = fractions[:, 0] * weights.roll(1)
        weights = (1 - fractions[:, 0]) * weights + added_weights
        fractions = (added_weights / weights.clamp(min=torch.finfo(weights.dtype).tiny))[:, None]
    return x, torch.lerp(targets, targets.roll(1, 0), fractions), weights
