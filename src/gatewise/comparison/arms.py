"""The arms of a comparison: copies of one model with different parameters."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from torch import nn

from gatewise._utils.formatting import format_option
from gatewise.estimators.base import NetworkEstimator
from gatewise.exceptions import GatewiseWarning, ParameterError
from gatewise.networks.activation_signatures import (
    ActivationSignature,
    ActivationSite,
    compute_signature,
    find_registered_names,
    matches_signature,
)
from gatewise.networks.activations import PRESETS, Activations
from gatewise.nn.activations import make_activation, register_activation
from gatewise.parallel.cache_keys import compute_activation_digest, compute_digest

ArmSpecs = Mapping[str, Mapping[str, Any] | str] | Iterable[str] | str
"""Activation names, as an iterable or separated by commas, or a mapping from each label to a name or parameters."""

# The estimator parameters that override a preset, and the field of `Activations` that each one replaces.
_PRESET_OVERRIDES = {"gate": "gate", "dense_activation": "dense"}


@dataclass(frozen=True, eq=False)
class Arm:
    """One labelled, unfitted model in a comparison.

    Attributes:
        label: The name of the arm in tables and in the verdict.
        parameters: The parameters that were set for this arm.
        model: The estimator or pipeline, with `parameters` applied.
        activations: The module for each registered name that `model` uses. A worker has a registry of its own.
        signatures: The outputs of those modules in the calling process. Pickle sends a function by reference, so a
            worker may import a different definition.
    """

    label: str
    parameters: dict[str, Any]
    model: Any
    activations: dict[str, nn.Module]
    signatures: dict[str, ActivationSignature | None]

    def compute_cache_key(self) -> str | None:
        """Return a digest of the model and its registered activations, or None if one of them has no digest."""
        digests = {name: compute_activation_digest(make_activation(name)) for name in self.activations}
        return compute_digest(self.model, digests) if all(digests.values()) else None

    def create_model(self, seed: int) -> Any:
        """Register the arm's activations in this process, and return a clone with `seed` in every step.

        Raises:
            ParameterError: If an activation computes other outputs here than in the process that made the arm.
        """
        for name, activation in self.activations.items():
            if not matches_signature(ActivationSite(name, activation), self.signatures[name]):
                raise ParameterError(
                    f"The activation {name!r} gives other outputs in the worker than when compare was called. If its "
                    "module was edited, reloaded or configured at run time, restart the workers or set "
                    f"{format_option('n_jobs', 1)}."
                )
            register_activation(name, activation)
        return clone(self.model).set_params(**{name: seed for name in self.model.get_params() if _is_seed(name)})


def make_arms(model: Any, activations: ArmSpecs) -> list[Arm]:
    """Make one arm for each activation name, or for each item of ``{label: parameters}``.

    Args:
        model: A gatewise estimator, or a pipeline that ends in one. It is not modified.
        activations: The arms. The first is the baseline.

    Returns:
        The arms, in order.

    Raises:
        ParameterError: If there are fewer than two distinct labels, or the parameters of an arm are invalid.
    """
    if isinstance(activations, str):
        activations = [name.strip() for name in activations.split(",")]
    specs = list(activations.items()) if isinstance(activations, Mapping) else [(name, name) for name in activations]
    labels = [label for label, _ in specs]
    if not all(isinstance(label, str) for label in labels):
        raise ParameterError(
            "activations must be names, or {label: parameters} with string labels, "
            "such as {'standard': {'activation': 'standard'}, 'custom': {'gate': my_function}}"
        )
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise ParameterError(f"Expected two or more activations with different names, got {', '.join(labels)}")
    arms = []
    for label, spec in specs:
        try:
            arms.append(_make_arm(model, label, {"activation": spec} if isinstance(spec, str) else spec))
        except (ValueError, TypeError) as error:  # Scikit-learn raises these for an unknown or invalid parameter.
            raise ParameterError(f"Invalid arm {label!r}: {error}") from error
    _check_presets_not_overridden(get_final_estimator(model), [spec for _, spec in specs if isinstance(spec, str)])
    for arm in arms:
        preset, names = get_final_estimator(arm.model).activation, {key.rpartition("__")[2] for key in arm.parameters}
        if arm.label in PRESETS and arm.label != preset and not names & {"activation", *_PRESET_OVERRIDES}:
            warnings.warn(
                f"The arm labelled {arm.label!r} uses the model's activation, {preset!r}. "
                f"To use {arm.label!r}, add 'activation': {arm.label!r} to its parameters.",
                GatewiseWarning,
                stacklevel=3,
            )
    return arms


def get_final_estimator(model: Any) -> Any:
    """Return `model`, or its last step if it is a pipeline. Raises `ParameterError` unless that is from gatewise."""
    if isinstance(model, Pipeline):
        return get_final_estimator(model.steps[-1][1])
    if not isinstance(model, NetworkEstimator):
        raise ParameterError(
            "model must be a SequenceClassifier(), SequenceRegressor(), ImageClassifier() or Forecaster(), "
            f"or a pipeline that ends in one; got {model!r}"
        )
    return model


def get_parameter_prefix(model: Any) -> str:
    """Return the prefix that addresses the final estimator in `model`, such as ``"step__"``, if any."""
    return f"{model.steps[-1][0]}__{get_parameter_prefix(model.steps[-1][1])}" if isinstance(model, Pipeline) else ""


def disable_option(model: Any, parameter: str) -> None:
    """Set `parameter` to False in each gatewise estimator that has it: `model` itself, or a step of a pipeline."""
    for step in (model, *model.get_params().values()):
        if isinstance(step, NetworkEstimator) and parameter in step.get_params():
            step.set_params(**{parameter: False})


def _check_presets_not_overridden(estimator: Any, presets: list[str]) -> None:
    """A function set on `estimator` overrides every preset, so the verdict would not compare what it names."""
    for parameter, field in _PRESET_OVERRIDES.items():
        functions = {getattr(Activations.from_preset(preset), field) for preset in presets}
        if len(functions) > 1 and getattr(estimator, parameter, None) is not None:
            raise ParameterError(
                f"The model's {parameter}= would override the difference between {' and '.join(presets)}. "
                "Remove it, or pass activations as {label: parameters}."
            )


def _make_arm(model: Any, label: str, parameters: Mapping[str, Any]) -> Arm:
    if not isinstance(parameters, Mapping):
        raise ParameterError(f"expected parameters such as {{'activation': 'sst'}}, got {parameters!r}")
    if any(map(_is_seed, parameters)):
        raise ParameterError("the arms share their seeds, so pass random_state to compare instead")
    prefix, valid_names = get_parameter_prefix(model), model.get_params()
    # In a pipeline, an unprefixed name refers to the final step.
    prefixed = {key if "__" in key or key in valid_names else prefix + key: value for key, value in parameters.items()}
    model = clone(model).set_params(**prefixed)
    get_final_estimator(model).set_params(verbose=False, random_state=0).validate_parameters()
    # A held-out subject may lie far outside the training range, and must be scored regardless.
    disable_option(model, "check_range")
    activations = {name: make_activation(name) for name in find_registered_names(model.get_params().values())}
    signatures = {name: compute_signature(ActivationSite(name, module)) for name, module in activations.items()}
    return Arm(label, dict(parameters), model, activations, signatures)


def _is_seed(parameter: str) -> bool:
    return parameter.rpartition("__")[2] == "random_state"
