"""Validates the results of each implementation before it is timed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.workload import BenchmarkRunner, Workload

_TOLERANCE = 1e-3  # Relative to the maximum of a result. A weight gradient sums thousands of float32 terms.
_TF32_TOLERANCE = 1e-2


def check_runners(workload: Workload, runners: Sequence[BenchmarkRunner]) -> None:
    """Compare each runner's output and gradients with those of the reference back end for `runner.cell`."""
    for cell in {runner.cell for runner in runners}:
        reference = workload.make_layer_run(cell.build_layer(workload.shape, backend="reference"))
        with workload.make_grad_context():
            expected = reference()
            for runner in runners:
                if runner.cell is cell:
                    check_close(f"{runner.label} at {workload.shape}", runner.to_torch_layout(runner.run()), expected)


def check_close(label: str, results: Sequence[Any], expected: Sequence[Any]) -> None:
    tolerance = _TF32_TOLERANCE if torch.backends.cuda.matmul.allow_tf32 else _TOLERANCE
    for index, pair in enumerate(zip(results, expected, strict=True)):
        actual_array, expected_array = (
            np.asarray(value.detach().cpu() if torch.is_tensor(value) else value) for value in pair
        )
        if actual_array.shape != expected_array.shape:
            raise AssertionError(
                f"{label}: result {index} has shape {actual_array.shape}, expected {expected_array.shape}"
            )
        error = np.abs(actual_array - expected_array).max() / np.abs(expected_array).max()
        if not error <= tolerance:  # NaN fails too.
            raise AssertionError(f"{label}: result {index} has a relative error of {error:.1e}")
