"""The activations of a network, and their named presets."""

from dataclasses import dataclass

from gatewise.cells import Activation
from gatewise.exceptions import ParameterError
from gatewise.nn.activations import activation_names, get_activation_name


@dataclass(frozen=True)
class Activations:
    """The activations of a network, each a name, a function or a module.

    Attributes:
        gate: The activation of the recurrent layers' gates.
        candidate: The activation of their candidate state.
        dense: The activation of the hidden dense layers and the convolutions.
    """

    gate: str | Activation = "sigmoid"
    candidate: str | Activation = "tanh"
    dense: str | Activation = "tanh"

    @classmethod
    def from_preset(cls, name: str) -> "Activations":
        """Return the preset `name`, or the standard cell with the activation `name` in the dense layers.

        Raises:
            ParameterError: If `name` is neither a preset nor an activation.

        Examples:
            >>> Activations.from_preset("nipuna")
            Activations(gate='sigmoid', candidate='tanh', dense='nipuna')
        """
        if isinstance(name, str) and name in PRESETS:
            return PRESETS[name]
        if name in activation_names():
            return cls(dense=name)
        raise ParameterError(
            f"unknown activation {name!r}; expected a preset ({', '.join(PRESETS)}) "
            f"or a name for the dense layer ({', '.join(activation_names())})"
        )

    def get_names(self) -> dict[str, str]:
        """Return the name of each activation, under the keys that a model file uses.

        Raises:
            ModelFileError: If an activation has no registered name.
        """
        activations = {"gate": self.gate, "candidate": self.candidate, "dense": self.dense}
        return {key: get_activation_name(activation) for key, activation in activations.items()}


PRESETS = {
    "sst": Activations(gate="squared_sigmoid", dense="squared_tanh"),
    "standard": Activations(),
    "sst_gates": Activations(gate="squared_sigmoid"),
    "sst_head": Activations(dense="squared_tanh"),
    "shifted": Activations(gate="shifted_sigmoid"),
}
