"""A Python loop over the steps in eager PyTorch, with the input projection hoisted."""

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.equations import ArrayOps, RecurrentWeights
from benchmarks.workload import BenchmarkRunner, Workload

_OPS = ArrayOps(torch.sigmoid, torch.tanh, functional.elu, lambda x, parts: x.chunk(parts, -1), torch.cat)


def make_runners(workload: Workload) -> list[BenchmarkRunner]:
    cell, shape = workload.cell, workload.shape
    parameters = [weight.clone().requires_grad_() for weight in workload.weights]
    input_weight, hidden_weight, *biases = parameters

    def forward() -> Tensor:
        outer_bias, inner_bias = cell.hoist_biases(_OPS, *biases)
        recurrent = RecurrentWeights(
            [hidden_weight[rows].T for rows in cell.get_product_rows(shape.hidden_size)], inner_bias
        )
        state = (workload.input.new_zeros(shape.batch_size, shape.hidden_size),) * cell.state_count
        outputs = []
        # Indexing each step would make the backward pass quadratic in the length.
        for projected in functional.linear(workload.input, input_weight, outer_bias).unbind():
            state = cell.compute_step(_OPS, recurrent, projected, state)
            outputs.append(state[0])
        return torch.stack(outputs)

    return [BenchmarkRunner("loop", cell, workload.make_run(forward, parameters))]
