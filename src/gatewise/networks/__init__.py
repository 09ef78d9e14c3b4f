"""Complete networks, built from typed configs."""

from gatewise.networks.activations import Activations
from gatewise.networks.base import Network
from gatewise.networks.batching import to_tensor
from gatewise.networks.calibration import LogitCalibration
from gatewise.networks.config import FrontConfig, ImageConfig, NetworkConfig, RecurrentConfig
from gatewise.networks.factory import build_initialized_network, build_network
from gatewise.networks.scaling import Rescale, Standardize
from gatewise.networks.serialization import deserialize_config, deserialize_spec, serialize_config, serialize_spec
from gatewise.networks.spec import CellName, NetworkSpec
from gatewise.networks.tensor_keys import load_tensors, serialize_tensors

__all__ = [
    "Activations",
    "CellName",
    "FrontConfig",
    "ImageConfig",
    "LogitCalibration",
    "Network",
    "NetworkConfig",
    "NetworkSpec",
    "RecurrentConfig",
    "Rescale",
    "Standardize",
    "build_initialized_network",
    "build_network",
    "deserialize_config",
    "deserialize_spec",
    "load_tensors",
    "serialize_config",
    "serialize_spec",
    "serialize_tensors",
    "to_tensor",
]
