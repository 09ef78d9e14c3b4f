"""The graph of an activation and its derivatives."""

from dataclasses import dataclass
from typing import NamedTuple

from gatewise.kernels.ir.graph import Node, make_leaf

ARGUMENT = make_leaf("argument")
RESULT_GRADIENT = make_leaf("result_gradient")


class ActivationParameter(NamedTuple):
    """A tensor that an activation captures. Its value is the leaf `("parameter", index)`.

    Attributes:
        is_per_unit: Whether the tensor has `hidden_size` elements. Otherwise it has one.
        gradient: One element's contribution to the tensor's gradient, or None if it does not require one.
    """

    is_per_unit: bool
    gradient: Node | None


@dataclass(frozen=True, eq=False)
class ActivationGraph:
    """A traced activation. Instances are interned, and compare by identity.

    Attributes:
        result: The output, in terms of `ARGUMENT` and the parameters.
        gradient: The gradient of `ARGUMENT`, in terms of those and `RESULT_GRADIENT`.
        parameters: The captured tensors, in order of first use.
    """

    result: Node
    gradient: Node
    parameters: tuple[ActivationParameter, ...]

    def get_outputs(self, is_backward: bool) -> tuple[Node, Node | None]:
        """Return the nodes that the element-wise kernel of an activation with at most one parameter computes.

        Returns:
            In the forward pass, the output and None. In the backward pass, the gradient of the input and the
            per-element gradient of the parameter, which is None if there is no parameter.
        """
        if not is_backward:
            return self.result, None
        return self.gradient, self.parameters[0].gradient if self.parameters else None
