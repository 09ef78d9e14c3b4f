"""The graph of one time step, forward and backward, in which the results of matrix products are leaves.

The kinds of leaves, with their indices:

- `projection g`: the input projection of gate g.
- `recurrent g`: the recurrent product of gate g.
- `state s`: state s before the step.
- `dropout_mask`: the sequence's recurrent dropout mask.
- `vector v`: one value per unit. The input biases come first, then the hidden biases and the activations' parameters.
- `output_gradient`: the gradient of the step's output.
- `state_gradient s`: the gradient of state s after the step.
- `source_gradient p`: the gradient of the source of product p.
"""

from dataclasses import dataclass

from gatewise.kernels.ir.graph import Node, make_leaf

HIDDEN_STATE = make_leaf("state", 0)
DROPOUT_MASK = make_leaf("dropout_mask")


@dataclass(frozen=True)
class RecurrentProduct:
    """The product of `source` with the hidden weights of the gates in `gate_indices`."""

    source: Node
    gate_indices: range


@dataclass(frozen=True)
class StepGraph:
    """A traced cell with its activations inlined.

    Attributes:
        products: The recurrent products, in the order of the forward pass.
        states: The states after the step.
        projection_gradients: The gradient of each gate's input projection.
        recurrent_gradients: The gradient of each gate's recurrent product.
        state_gradients: The gradients of the states before the step.
        vector_gradients: One row's contribution to the gradient of each vector, or None if it requires none.
        parameter_is_per_unit: For each parameter of the activations, whether it has `hidden_size` elements or one.
        has_dropout: Whether the sources of the products are multiplied by `DROPOUT_MASK`.
    """

    products: tuple[RecurrentProduct, ...]
    states: tuple[Node, ...]
    projection_gradients: tuple[Node, ...]
    recurrent_gradients: tuple[Node, ...]
    state_gradients: tuple[Node, ...]
    vector_gradients: tuple[Node | None, ...]
    parameter_is_per_unit: tuple[bool, ...]
    has_dropout: bool
