"""The JSON schemas of specs, configs and activations in a ``.gw`` file.

The keys and their order are part of the file format. A key that is absent from a file gets its field's default, so
adding a field with a default needs no new format version.
"""

from collections.abc import Mapping
from typing import Any

from gatewise.exceptions import ModelFileError
from gatewise.networks.activations import Activations
from gatewise.networks.config import FrontConfig, ImageConfig, NetworkConfig, RecurrentConfig
from gatewise.networks.spec import NetworkSpec

_SPEC_FIELDS = {
    "config": "config",
    "shape": "input_shape",
    "outputs": "output_size",
    "activations": "activations",
    "cell": "cell",
    "reset": "reset",
    "update": "update",
    "input_dtype": "input_dtype",
    "indicator_channels": "indicator_channels",
}
_CONFIG_TYPES: dict[str, type[NetworkConfig]] = {"recurrent": RecurrentConfig, "image": ImageConfig}
# Config fields are public API, so each key is also the name of its field.
# fmt: off
_CONFIG_KEYS: dict[type, tuple[str, ...]] = {
    RecurrentConfig: (
        "hidden_size", "num_layers", "bidirectional", "dense_size", "stride", "front", "pooling", "dropout",
        "recurrent_dropout", "batch_norm", "max_pool", "layer_norm", "dense_batch_norm", "dense_dropout",
        "output_activation",
    ),
    ImageConfig: (
        "filters", "dense_size", "kernel_size", "dropout", "dense_batch_norm", "dense_dropout", "initialization",
        "scaling",
    ),
    FrontConfig: (
        "segments", "width", "filters", "points", "readout_filters", "readout_stride", "sharp_readout",
        "find_dropouts", "dropout", "distortion", "mixup",
    ),
}
# fmt: on


def serialize_spec(spec: NetworkSpec) -> dict[str, Any]:
    """Convert `spec` to values that `json.dumps` accepts.

    Raises:
        ModelFileError: If an activation has no registered name.

    Examples:
        >>> spec = NetworkSpec(RecurrentConfig(), input_shape=(128, 9), output_size=6)
        >>> deserialize_spec(serialize_spec(spec)) == spec
        True
    """
    return {key: getattr(spec, field) for key, field in _SPEC_FIELDS.items()} | {
        "config": serialize_config(spec.config),
        "shape": list(spec.input_shape),
        "activations": spec.activations.get_names(),
    }


def deserialize_spec(description: Mapping[str, Any]) -> NetworkSpec:
    """Rebuild the spec from `description`, a result of `serialize_spec`.

    Raises:
        InputError: If a value is out of range, or the network kind is unknown.
        KeyError: If a key of the spec is unknown, or a required one is missing.
        TypeError: If a value has the wrong type, or a key of a nested object is unknown.
    """
    values = {
        **description,
        "config": deserialize_config(description["config"]),
        "shape": tuple(description["shape"]),
        "activations": Activations(**description["activations"]),
        "indicator_channels": tuple(description.get("indicator_channels", ())),
    }
    return NetworkSpec(**{_SPEC_FIELDS[key]: value for key, value in values.items()})


def serialize_config(config: NetworkConfig) -> dict[str, Any]:
    """Convert `config` to values that `json.dumps` accepts."""
    description = {"kind": config.kind} | _read_fields(config, _CONFIG_TYPES[config.kind])
    if description.get("front") is not None:
        description["front"] = _read_fields(description["front"], FrontConfig)
    return description


def deserialize_config(description: Mapping[str, Any]) -> NetworkConfig:
    """Rebuild the config from `description`, a result of `serialize_config`. Raises as `deserialize_spec` does."""
    values = dict(description)
    if (kind := values.pop("kind")) not in _CONFIG_TYPES:
        raise ModelFileError(f"unknown network kind {kind!r}; upgrade gatewise")
    if values.get("front") is not None:
        values["front"] = FrontConfig(**values["front"])
    return _CONFIG_TYPES[kind](**values)


def _read_fields(config: object, config_type: type) -> dict[str, Any]:
    return {key: getattr(config, key) for key in _CONFIG_KEYS[config_type]}
