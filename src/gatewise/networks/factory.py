"""Selects and builds the network class for a `NetworkSpec`."""

from dataclasses import replace

from gatewise.data import Sequences
from gatewise.networks.base import Network
from gatewise.networks.batching import Examples
from gatewise.networks.config import ImageConfig
from gatewise.networks.features.network import FeatureRecurrentNetwork
from gatewise.networks.image import ImageNetwork
from gatewise.networks.recurrent import RecurrentNetwork
from gatewise.networks.spec import NetworkSpec


def build_network(spec: NetworkSpec) -> Network:
    """Build a float32 network with random weights and identity input scaling.

    Args:
        spec: The architecture. For a given torch seed, the weights do not depend on `spec.activations`.

    Returns:
        The network, in training mode.
    """
    return _select_network_type(spec).from_spec(spec)


def build_initialized_network(
    spec: NetworkSpec, examples: Examples, *, missing_value: float | None = None, resolve_inputs: bool = False
) -> Network:
    """Build a network and fit the parts that gradient descent does not train, such as the input scaling.

    Args:
        spec: The architecture.
        examples: The training set: `Sequences` for a recurrent network, a tensor for an image network.
        missing_value: An input value that a recurrent network treats as NaN.
        resolve_inputs: Whether a recurrent network infers `input_dtype` and `indicator_channels` from `examples`
            instead of reading them from `spec`.

    Returns:
        A network that is ready for `train_network`. Its `spec` attribute holds the resolved spec.

    Raises:
        ConstantInputError: If no input channel varies.
    """
    if resolve_inputs and isinstance(examples.inputs, Sequences):
        spec = replace(spec, input_dtype="float64" if examples.inputs.frames.dtype == "float64" else "float32")
    return _select_network_type(spec).from_examples(spec, examples, missing_value, resolve_inputs)


def _select_network_type(spec: NetworkSpec) -> type[Network]:
    if isinstance(spec.config, ImageConfig):
        return ImageNetwork
    return RecurrentNetwork if spec.config.front is None else FeatureRecurrentNetwork
