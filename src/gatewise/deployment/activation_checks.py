"""Verifying that the registered activation names in a model file still denote the functions of the fit."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from gatewise.deployment.description import deserialize_parameter
from gatewise.exceptions import ModelFileError
from gatewise.networks.activation_signatures import (
    ActivationSite,
    compute_signature,
    find_activation_sites,
    find_registered_names,
    make_untrained_site,
    matches_signature,
)
from gatewise.nn.activations import activation_names, get_registered_names


def compute_signatures(network: nn.Module, description: Mapping[str, Any]) -> dict[str, Any]:
    """Record the outputs of each registered activation that a model uses, keyed by its position."""
    return {key: compute_signature(site) for key, site in _find_registered_sites(network, description).items()}


def check_signatures(network: nn.Module, description: Mapping[str, Any], signatures: Mapping[str, Any]) -> None:
    """Raise `ModelFileError` if an activation's outputs differ from `signatures`. Empty `signatures` always pass."""
    for key, site in _find_registered_sites(network, description).items() if signatures else ():
        if not matches_signature(site, signatures.get(key)):
            raise ModelFileError(
                f"the activation {site.name!r} is now a different function than when the model was fitted (its outputs "
                f"differ at {key}); call gatewise.register_activation({site.name!r}, ...) with the original function"
            )


def check_names_are_known(description: Mapping[str, Any]) -> None:
    """Raise `ModelFileError` if the network uses an activation that is neither built in nor registered."""
    for name in _list_network_activations(description):
        if name not in activation_names():
            raise ModelFileError(f"it uses the activation {name!r}; first call gatewise.register_activation for it")


def format_registration_hint(description: Mapping[str, Any]) -> str:
    """Name the registered activations, if any. One with different parameters fails to load before any probe runs."""
    names = " and ".join(map(repr, find_registered_names(_list_network_activations(description))))
    return f"; the activation {names} must be registered with the same function as in the fit" if names else ""


def _list_network_activations(description: Mapping[str, Any]) -> list[str]:
    network = description["network"]
    output_name = network["config"].get("output_activation")
    return [*network["activations"].values(), *([] if output_name is None else [output_name])]


def _find_registered_sites(network: nn.Module, description: Mapping[str, Any]) -> dict[str, ActivationSite]:
    """Find the registered activations in `network`, and untrained ones that only a constructor argument names."""
    registered_names = get_registered_names()
    sites = {key: site for key, site in find_activation_sites(network) if site.name in registered_names}
    network_names = {site.name for site in sites.values()}
    for name in find_registered_names(map(deserialize_parameter, description["parameters"].values())):
        if name not in network_names:
            sites[f"parameters.{name}"] = make_untrained_site(name)
    return sites
