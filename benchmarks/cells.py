"""The benchmarked cells: the gatewise layer of each, and the equations that its baselines compute."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise

import torch

import gatewise as gw
from benchmarks import equations
from benchmarks.shapes import ProblemShape


@dataclass(frozen=True, eq=False)
class CellSpec:
    """A benchmarked cell.

    Attributes:
        layer_name: The name of a class in `gatewise.nn`.
        options: Keyword arguments of that class.
        product_sizes: The number of gates in each recurrent product of a step.
    """

    layer_name: str
    compute_step: equations.StepFunction | None = None
    hoist_biases: equations.BiasFunction = equations.hoist_all_biases
    options: Mapping[str, object] = field(default_factory=dict)
    product_sizes: tuple[int, ...] = (3,)
    state_count: int = 1

    @property
    def gate_count(self) -> int:
        return sum(self.product_sizes)

    def get_product_rows(self, hidden_size: int) -> list[slice]:
        """Return the rows of `weight_hh` that each product uses."""
        return [
            slice(start * hidden_size, end * hidden_size)
            for start, end in pairwise([0, *accumulate(self.product_sizes)])
        ]

    @property
    def torch_equivalent(self) -> "CellSpec":
        """The most similar cell in `torch.nn`, which has the same number of multiply-adds."""
        return LSTM if self.layer_name == "LSTM" else GRU

    def build_layer(self, shape: ProblemShape, backend: str = "auto") -> torch.nn.Module:
        return getattr(gw.nn, self.layer_name)(shape.input_size, shape.hidden_size, backend=backend, **self.options)

    def build_torch_layer(self, shape: ProblemShape) -> torch.nn.Module:
        return getattr(torch.nn, self.torch_equivalent.layer_name)(shape.input_size, shape.hidden_size)


SST_GRU = CellSpec("SSTGRU", equations.compute_sst_gru_step, product_sizes=(2, 1))
GRU = CellSpec("GRU", equations.compute_gru_step, equations.hoist_gru_biases)
LSTM = CellSpec("LSTM", equations.compute_lstm_step, product_sizes=(4,), state_count=2)
LAMBDA_GRU = replace(
    GRU, compute_step=partial(equations.compute_gru_step, power=3), options={"gate": lambda x: torch.sigmoid(x) ** 3}
)
RESET_BEFORE_GRU = CellSpec("GRU", options={"reset": "before"}, product_sizes=(2, 1))  # Only ONNX Runtime computes it.

MAIN_CELLS = {"SSTGRU": SST_GRU, "GRU": GRU, "LSTM": LSTM}
CELLS = MAIN_CELLS | {
    "MOPGRU": CellSpec("MOPGRU", equations.compute_mop_gru_step, equations.hoist_mop_gru_biases, product_sizes=(2, 1)),
    "GRU-lambda": LAMBDA_GRU,
}

# The two layers that the memory sections compare.
LAYER_BUILDERS = {"gatewise": SST_GRU.build_layer, "torch": SST_GRU.build_torch_layer}
