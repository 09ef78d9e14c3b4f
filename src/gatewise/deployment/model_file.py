"""The ``.gw`` format: a safetensors file whose metadata key ``gatewise`` holds this JSON header.

| Key | Value |
|---|---|
| `format_version` | `FORMAT_VERSION` |
| `estimator` | The estimator's class name |
| `model` | The description: `parameters`, `network`, `history`, `schema`, and the estimator's fitted state |
| `activation_signatures` | Optional. The outputs of each registered activation on a fixed input |
| `sha256` | A checksum of the keys above, and of each tensor's name, dtype, shape and bytes |
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from gatewise._utils.files import StrPath, write_atomically
from gatewise.deployment.activation_checks import (
    check_names_are_known,
    check_signatures,
    compute_signatures,
    format_registration_hint,
)
from gatewise.exceptions import ModelFileError

FORMAT_VERSION = 1
"""Incremented only when a key changes its meaning, not for a new kind of network or a new optional key."""

# What a description with a missing key, a wrong type or an impossible size causes while the model is restored.
_RESTORE_ERRORS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError)
_METADATA_KEY = "gatewise"
_LENGTH_PREFIX_SIZE = 8
_MAGIC = b'{"__metadata__":{"gatewise"'


class RestoredModel(Protocol):
    """Any object that holds a restored network."""

    module_: Any


type Restorer[Model] = Callable[[dict[str, Any], dict[str, Tensor]], Model]
"""Builds a model from its description and its tensors."""


def write_model_file(
    path: StrPath,
    estimator_name: str,
    network: nn.Module,
    state: tuple[dict[str, Any], dict[str, Tensor]],
    restore: Restorer[RestoredModel],
) -> None:
    """Write a model atomically, after verifying that it can be restored. The bytes are deterministic.

    Args:
        path: The output file.
        estimator_name: The name by which `read_model_file` looks up the restorer.
        network: The trained module, whose registered activations are probed.
        state: The description and the tensors.
        restore: The function that will load `state`.

    Raises:
        ModelFileError: If the file would not load.
    """
    # Layers can share an activation's parameter, and safetensors rejects tensors that share memory.
    description, tensors = state[0], {key: tensor.clone() for key, tensor in state[1].items()}
    header = {"format_version": FORMAT_VERSION, "estimator": estimator_name, "model": description}
    if signatures := compute_signatures(network, description):
        header["activation_signatures"] = signatures
    header["sha256"] = compute_checksum(header, tensors)
    try:
        check_signatures(restore(description, tensors).module_, description, signatures)
    except ModelFileError as error:
        raise ModelFileError(f"the model was not saved: {error}") from None
    except _RESTORE_ERRORS as error:
        hint = format_registration_hint(description)
        raise ModelFileError(
            "the model was not saved, because its file would not load; its module_ must keep the layers and dtypes of "
            f"the fit, and a subclass must add no arguments{hint} ({error})"
        ) from error
    write_atomically(path, safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(header)}))


def read_model_file[Model: RestoredModel](
    path: StrPath, find_restorer: Callable[[Any], Restorer[Model] | None]
) -> Model:
    """Read and verify a model file. No code in it is executed or imported.

    Args:
        path: The input file.
        find_restorer: Returns the restorer for an estimator name, or None for an unknown name.

    Returns:
        The result of the restorer.

    Raises:
        ModelFileError: If the file is invalid, or an activation is unknown or has changed.
    """
    header, tensors = read_header_and_tensors(path)
    if header.pop("sha256", None) != compute_checksum(header, tensors):
        raise _make_damage_error(path, "its contents do not match their checksum")
    if (restore := find_restorer(header.get("estimator"))) is None:
        raise ModelFileError(f"{path} holds an estimator type that this gatewise does not know. Upgrade gatewise.")
    hint = ""
    try:
        description = header["model"]
        check_names_are_known(description)
        hint = format_registration_hint(description)
        model = restore(description, tensors)
        check_signatures(model.module_, description, header.get("activation_signatures", {}))
    except ValueError as error:
        raise ModelFileError(f"Cannot load {path}: {error}") from error
    except _RESTORE_ERRORS as error:
        if hint:
            raise ModelFileError(f"Cannot load {path}: its weights do not match its network{hint}") from error
        raise _make_damage_error(path, "its description is incomplete, or does not match its weights") from error
    return model


def read_header_and_tensors(path: StrPath) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Parse a model file and check its format version, but not its checksum."""
    with open(path, "rb") as stream:
        has_magic = stream.read(_LENGTH_PREFIX_SIZE + len(_MAGIC)).endswith(_MAGIC)
    wrong_format = ModelFileError(
        f"{path} is not a gatewise model file. Create one with `gatewise train` or `model.save`."
    )
    try:
        # safetensors checks every declared shape and offset against the file size.
        with safetensors.safe_open(path, framework="pt") as file:
            if _METADATA_KEY not in (metadata := file.metadata() or {}):
                raise wrong_format
            header = json.loads(metadata[_METADATA_KEY])
            _check_version(path, header)
            # The tensors are copied from the memory map, so that overwriting the file cannot change the model.
            return header, {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise (_make_damage_error(path, "it is truncated or altered") if has_magic else wrong_format) from error
    except (json.JSONDecodeError, RecursionError) as error:
        raise _make_damage_error(path, "its description is not valid JSON") from error


def compute_checksum(header: Mapping[str, object], tensors: Mapping[str, Tensor]) -> str:
    """Compute the value of ``sha256`` for a `header` without that key."""
    keys = sorted(tensors)
    layout = [(key, str(tensors[key].dtype).removeprefix("torch."), list(tensors[key].shape)) for key in keys]
    digest = hashlib.sha256(json.dumps([header, layout]).encode())
    for key in keys:
        digest.update(tensors[key].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _check_version(path: StrPath, header: object) -> None:
    version = header.get("format_version") if isinstance(header, dict) else None
    if type(version) is not int or version < 1:
        raise _make_damage_error(path, "it has no format version")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} comes from a newer gatewise: its format version is {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade gatewise."
        )


def _make_damage_error(path: StrPath, cause: str) -> ModelFileError:
    return ModelFileError(f"The model file {path} is damaged: {cause}. Copy it again, or save the model again.")
