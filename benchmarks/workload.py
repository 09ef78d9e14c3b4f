"""The inputs that all implementations receive, and the interface through which they are timed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.cells import CellSpec
from benchmarks.shapes import Mode, ProblemShape

Run = Callable[[], Sequence[Any]]
"""Runs the workload once. Returns the output, followed in training by the gradient of each of `LayerWeights`."""


def add_cuda_synchronization(run: Run) -> Run:
    """Wrap `run` so that it waits for the asynchronous GPU work."""

    def run_and_synchronize() -> Sequence[Any]:
        results = run()
        torch.cuda.synchronize()
        return results

    return run_and_synchronize


class LayerWeights(NamedTuple):
    """A layer's parameters, with torch's names and layout."""

    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor


@dataclass(frozen=True)
class Workload:
    """Sequences are time-major, which is the native layout of every baseline."""

    cell: CellSpec
    shape: ProblemShape
    mode: Mode
    weights: LayerWeights
    input: Tensor
    grad_output: Tensor
    """The gradient of the output. It is dense, so that no implementation produces denormals or can skip a step."""

    @classmethod
    def create_random(cls, cell: CellSpec, shape: ProblemShape, mode: Mode, device: str = "cpu") -> "Workload":
        torch.manual_seed(0)
        weights = LayerWeights(**cell.build_torch_layer(shape).to(device).state_dict())
        sizes = ((shape.step_count, shape.batch_size, width) for width in (shape.input_size, shape.hidden_size))
        return cls(cell, shape, mode, weights, *(torch.randn(size, device=device) for size in sizes))

    @property
    def backend(self) -> str:
        """On a GPU the Triton back end is forced, so that the layer never dispatches to cuDNN."""
        return "triton" if self.input.is_cuda else "auto"

    def make_grad_context(self) -> torch.inference_mode:
        """Return the context for runs. Enter it once around the timing, because it costs as much as a small call."""
        return torch.inference_mode(self.mode == "inference")

    def make_run(self, forward: Callable[[], Tensor], parameters: Sequence[Tensor]) -> Run:
        """Return a `Run` for the torch function `forward`."""

        def run_training() -> Sequence[Tensor]:
            output = forward()
            return output, *torch.autograd.grad(output, parameters, self.grad_output)

        run: Run = run_training if self.mode == "training" else lambda: (forward(),)
        return add_cuda_synchronization(run) if self.input.is_cuda else run

    def make_layer_run(self, layer: torch.nn.Module, **arguments: object) -> Run:
        """Return a `Run` for a layer with the interface of `torch.nn.GRU`."""
        layer.to(self.input.device).load_state_dict(self.weights._asdict())
        layer.train(self.mode == "training")
        parameters = [layer.get_parameter(name) for name in LayerWeights._fields]
        return self.make_run(lambda: layer(self.input, **arguments)[0], parameters)


@dataclass(frozen=True)
class BenchmarkRunner:
    """One library at one setting. `cell` is the cell that it computes, which may differ from the workload's."""

    name: str
    cell: CellSpec
    run: Run
    setting: str = ""
    to_torch_layout: Callable[[Sequence[Any]], Sequence[Any]] = list
    """Converts the results of `run` for validation, outside the timing."""

    @property
    def label(self) -> str:
        return f"{self.name} {self.setting}".strip()
