"""Identifies an activation by its outputs on a fixed probe, so that a name can be checked without storing code."""

import copy
import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch import nn

from gatewise.networks.base import Network
from gatewise.networks.image import ImageNetwork
from gatewise.networks.recurrent import RecurrentNetwork
from gatewise.nn.activations import get_registered_names, make_activation

# No magnitude is a round number, where rounding could decide the side of a threshold.
_MAGNITUDES = np.r_[np.geomspace(1.1e-3, 0.11, 8), np.linspace(0.137, 8.31, 48), 11.7, 16.9, 24.3, 38.1, 131.3, 1103.7]
# Model files hold the outputs for exactly these inputs, so they must not change.
_PROBE = np.column_stack([_MAGNITUDES, -_MAGNITUDES]).ravel().astype(np.float32)
_MAX_FINITE_INPUT = 40  # Above it, `exp` may overflow in one form of a function and not in another.
_REPEAT_COUNT = 32
_MAX_STANDARD_ERRORS = 8
_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-4, 1e-5


class ActivationSignature(TypedDict):
    """Statistics of repeated outputs for each probe input. None stands for a value that is not finite."""

    mean: list[float | None]
    std: list[float | None]


class ActivationSite(NamedTuple):
    """One use of an activation.

    Attributes:
        name: The activation's name.
        module: The module, with its trained parameters.
        feature_shape: The shape of its input without the batch axis. A module may have one parameter per feature.
    """

    name: str
    module: nn.Module
    feature_shape: tuple[int, ...] = (1,)


def find_activation_sites(model: nn.Module) -> Iterator[tuple[str, ActivationSite]]:
    """Yield each activation of each `Network` in `model`, with the key of its signature in a model file."""
    for network in model.modules():
        if not isinstance(network, Network):
            continue
        names = network.spec.activations.get_names()
        if isinstance(network, ImageNetwork):
            yield from _find_sequential_sites("convolutions", network.convolutions, names["dense"])
        layer: Any
        for index, layer in enumerate(network.recurrent if isinstance(network, RecurrentNetwork) else ()):
            for role, module in (("gate", layer.gate), ("candidate", layer.candidate)):
                yield f"recurrent.{index}.{role}", ActivationSite(names[role], module, (layer.hidden_size,))
        yield from _find_sequential_sites("dense", network.dense, names["dense"])
        if isinstance(network, RecurrentNetwork) and network.config.output_activation is not None:
            yield from _find_sequential_sites("output", network.output, network.config.output_activation)


def _find_sequential_sites(prefix: str, layers: nn.Sequential, name: str) -> Iterator[tuple[str, ActivationSite]]:
    for index, (layer, activation) in enumerate(pairwise(layers), start=1):
        if isinstance(layer, nn.Linear | nn.Conv2d):
            shape = (len(layer.weight), 1, 1) if isinstance(layer, nn.Conv2d) else (len(layer.weight),)
            yield f"{prefix}.{index}", ActivationSite(name, activation, shape)


def find_registered_names(parameters: Iterable[object]) -> list[str]:
    """List the registered names among an estimator's `parameters`, including a config's output activation."""
    values = (getattr(value, "output_activation", value) for value in parameters)
    return sorted({value for value in values if isinstance(value, str)} & get_registered_names())


def make_untrained_site(name: str) -> ActivationSite:
    """Make the activation `name` with constant parameters, since its initial ones may be random."""
    module = make_activation(name)
    for parameter in module.parameters():
        nn.init.constant_(parameter, 0.5)
    return ActivationSite(name, module)


def compute_signature(site: ActivationSite) -> ActivationSignature | None:
    """Run a copy of the activation on the probe, in evaluation mode and without advancing torch's generator.

    Returns:
        The signature, or None if the activation raises for an input of `site.feature_shape`.
    """
    row_count = max(2, math.ceil(len(_PROBE) / math.prod(site.feature_shape)))
    inputs = torch.from_numpy(np.resize(_PROBE, (row_count, *site.feature_shape)))
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad(), torch.autocast("cpu", enabled=False):
            torch.default_generator.manual_seed(0)
            module = copy.deepcopy(site.module).to("cpu", torch.float32).eval()
            samples = torch.stack([module(inputs.clone()).flatten()[: len(_PROBE)] for _ in range(_REPEAT_COUNT)])
    except Exception:  # A user's function can raise any type.
        return None
    mean, std = (
        [float(f"{value:.7g}") if math.isfinite(value) else None for value in statistic.tolist()]
        for statistic in (samples.double().mean(0), samples.double().std(0))
    )
    return {"mean": mean, "std": std}


def matches_signature(site: ActivationSite, expected: ActivationSignature | None) -> bool:
    """Return whether the activation at `site` has the `expected` outputs, up to rounding and sampling error.

    Examples:
        >>> expected = compute_signature(ActivationSite("custom", nn.Tanh()))
        >>> equivalent = make_activation(lambda x: 2 * torch.sigmoid(2 * x) - 1)
        >>> matches_signature(ActivationSite("custom", equivalent), expected)
        True
        >>> matches_signature(ActivationSite("custom", nn.Softsign()), expected)
        False
    """
    if expected is None:
        return True
    if (actual := compute_signature(site)) is None:
        return False
    means = np.array([expected["mean"], actual["mean"]], dtype=np.float64)
    stds = np.array([expected["std"], actual["std"]], dtype=np.float64)
    is_finite, is_moderate = np.isfinite(means), np.abs(_PROBE) < _MAX_FINITE_INPUT
    if (is_finite[0] != is_finite[1])[is_moderate].any():
        return False
    magnitudes = np.nan_to_num(np.abs(means[0]))
    output_scale = min(1.0, magnitudes[is_moderate].max())
    rounding = _RELATIVE_TOLERANCE * magnitudes + _ABSOLUTE_TOLERANCE * output_scale * np.maximum(np.abs(_PROBE), 1)
    stochastic_fractions = (stds > rounding).mean(axis=1)
    if stochastic_fractions.min() == 0 and stochastic_fractions.max() > 0.25:
        return False
    sampling = _MAX_STANDARD_ERRORS * np.hypot(*stds) / math.sqrt(_REPEAT_COUNT)
    return not (np.abs(means[0] - means[1]) > rounding + sampling).any()
