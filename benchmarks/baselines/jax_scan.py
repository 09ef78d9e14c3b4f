"""A jitted `jax.lax.scan` over the same cell as the layer's, with the input projection hoisted."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.cells import CellSpec
from benchmarks.equations import ArrayOps, RecurrentWeights, State
from benchmarks.workload import BenchmarkRunner, Workload

# By default JAX preallocates most of the GPU memory, and uses TF32.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
jax.config.update("jax_default_matmul_precision", "highest")
# Each call is synchronized, so asynchronous dispatch would only add latency.
jax.config.update("jax_cpu_enable_async_dispatch", False)
# Compiling takes longer than timing, so cache the code across runs.
jax.config.update("jax_compilation_cache_dir", str(Path(__file__).parents[2] / "build" / "jax_cache"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

_UNROLLS = (1, 4)
_OPS = ArrayOps(jax.nn.sigmoid, jnp.tanh, jax.nn.elu, lambda x, parts: jnp.split(x, parts, -1), jnp.concatenate)


class _JaxParameters(NamedTuple):
    """The weights in the usual layout of a JAX model, so that no call transposes or slices a matrix."""

    input_matrix: jax.Array
    hidden_matrices: list[jax.Array]
    input_bias: jax.Array
    hidden_bias: jax.Array


def make_runners(workload: Workload) -> list[BenchmarkRunner]:
    input_weight, hidden_weight, *biases = (weight.cpu().numpy() for weight in workload.weights)
    hidden_matrices = [hidden_weight[rows].T for rows in workload.cell.get_product_rows(workload.shape.hidden_size)]
    arguments = [_JaxParameters(input_weight.T, hidden_matrices, *biases), workload.input.cpu().numpy()]
    if workload.mode == "training":
        arguments.append(workload.grad_output.cpu().numpy())
    arguments = jax.device_put(
        jax.tree.map(np.ascontiguousarray, arguments), jax.devices(workload.input.device.type)[0]
    )
    function = _run_training if workload.mode == "training" else _run_inference

    def compile_runner(unroll: int) -> BenchmarkRunner:
        compiled = jax.jit(partial(function, workload.cell, unroll)).lower(*arguments).compile()

        def run_compiled() -> Sequence[Any]:
            results = compiled(*arguments)
            results[0].block_until_ready()  # A computation's results are all ready at once.
            return results

        return BenchmarkRunner("jax", workload.cell, run_compiled, f"unroll={unroll}", _to_torch_layout)

    with ThreadPoolExecutor() as pool:
        return list(pool.map(compile_runner, _UNROLLS))


def _run_inference(cell: CellSpec, unroll: int, parameters: _JaxParameters, input: jax.Array) -> tuple[jax.Array]:
    outer_bias, inner_bias = cell.hoist_biases(_OPS, parameters.input_bias, parameters.hidden_bias)
    recurrent = RecurrentWeights(parameters.hidden_matrices, inner_bias)

    def compute_step(state: State, projected: jax.Array) -> tuple[State, jax.Array]:
        state = cell.compute_step(_OPS, recurrent, projected, state)
        return state, state[0]

    initial_state = (jnp.zeros((input.shape[1], len(recurrent.matrices[0]))),) * cell.state_count
    _, output = jax.lax.scan(compute_step, initial_state, input @ parameters.input_matrix + outer_bias, unroll=unroll)
    return (output,)


def _run_training(
    cell: CellSpec, unroll: int, parameters: _JaxParameters, input: jax.Array, grad_output: jax.Array
) -> tuple[jax.Array, _JaxParameters]:
    outputs, compute_vjp = jax.vjp(partial(_run_inference, cell, unroll, input=input), parameters)
    return *outputs, *compute_vjp((grad_output,))


def _to_torch_layout(results: Sequence[Any]) -> Sequence[Any]:
    if len(results) == 1:
        return results
    output, (input_matrix, hidden_matrices, *biases) = jax.device_get(results)
    return output, input_matrix.T, np.hstack(hidden_matrices).T, *biases
