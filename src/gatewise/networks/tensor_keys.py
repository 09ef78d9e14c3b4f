"""The keys of a network's tensors in a ``.gw`` file.

A table maps each attribute name to its stored key, so renaming an attribute does not change the file format. A module
whose class has no table (a torch module, a recurrent layer, an activation) keeps the keys of its `state_dict`.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from gatewise.exceptions import ModelFileError
from gatewise.networks.base import Network
from gatewise.networks.calibration import LogitCalibration
from gatewise.networks.features.bank import FilterBank
from gatewise.networks.features.extractor import FeatureExtractor
from gatewise.networks.features.readout import RidgeReadout
from gatewise.networks.recurrent import RecurrentOutputBlock
from gatewise.networks.scaling import Rescale, Standardize

KeyTables = Mapping[type, Mapping[str, str]]
"""For each module class, the stored key of each attribute that holds a tensor or a submodule."""

_KEY_TABLES: KeyTables = {
    Network: {
        "scaling": "scaling",
        "error_codes": "error_codes",
        "feature_extractor": "front",
        "recurrent": "recurrent",
        "output_blocks": "between",
        "convolutions": "convolutions",
        "dense": "dense",
        "output": "output",
        "calibration": "calibration",
        "target_scaling": "units",
        "empty_scores": "empty_scores",
    },
    RecurrentOutputBlock: {"norm": "norm"},
    Standardize: {"mean": "mean", "gain": "gain"},
    Rescale: {"mean": "mean", "scale": "scale"},
    LogitCalibration: {"scale": "scale", "bias": "bias"},
    FeatureExtractor: {
        "missing_sentinels": "lost",
        "bank": "bank",
        "mean": "mean",
        "gain": "gain",
        "response_projection": "from_responses",
        "value_projection": "from_values",
        "length_scaling": "length_scaling",
        "length_projection": "from_length",
        "score_projection": "from_scores",
        "readout": "readout",
    },
    FilterBank: {"mixing": "mixing", "lags": "lags", "terms": "terms", "dilations": "dilations", "weights": "weights"},
    RidgeReadout: {"bank": "bank", "mean": "mean", "gain": "gain", "weight": "weight", "bias": "bias"},
}


def serialize_tensors(module: nn.Module, extra_keys: KeyTables | None = None) -> dict[str, Tensor]:
    """Collect the parameters and buffers of a module under their stored keys.

    Args:
        module: A network, or a module that contains one.
        extra_keys: The tables of module classes that are defined outside this package.

    Returns:
        Contiguous CPU tensors, which may share memory with `module`.

    Raises:
        ModelFileError: If a class has a table that lacks one of the module's attributes.
    """
    state = module.state_dict()
    return {_get_stored_key(module, name, extra_keys): tensor.cpu().contiguous() for name, tensor in state.items()}


def load_tensors(module: nn.Module, tensors: Mapping[str, Tensor], extra_keys: KeyTables | None = None) -> None:
    """Assign stored tensors to a module, without copying them.

    Args:
        module: A module of the same architecture as the saved one. It may be on the meta device.
        tensors: A result of `serialize_tensors`.
        extra_keys: As for `serialize_tensors`.

    Raises:
        KeyError: If a tensor is missing or unexpected.
        TypeError: If a tensor has the wrong dtype.
        RuntimeError: If a tensor has the wrong shape.
    """
    remaining, state = dict(tensors), {}
    for name, expected in module.state_dict().items():
        key = _get_stored_key(module, name, extra_keys)
        state[name] = remaining.pop(key)
        if state[name].dtype != expected.dtype:
            raise TypeError(f"expected {key} of dtype {expected.dtype}, got {state[name].dtype}")
    if remaining:
        raise KeyError(f"unexpected tensor {min(remaining)}")
    module.load_state_dict(state, assign=True)


def _get_stored_key(module: nn.Module, name: str, extra_keys: KeyTables | None) -> str:
    """Translate the `state_dict` key `name`, one attribute at a time."""
    tables, parts = {**_KEY_TABLES, **(extra_keys or {})}, []
    owner: Any = module
    for attribute in name.split("."):
        table = next((tables[base] for base in type(owner).__mro__ if base in tables), {attribute: attribute})
        if attribute not in table:
            raise ModelFileError(
                f"the model was not saved: the file format has no key for {name}; "
                "module_ must keep the layers and dtypes of the fit"
            )
        parts.append(table[attribute])
        owner = getattr(owner, attribute, None)
    return ".".join(parts)
