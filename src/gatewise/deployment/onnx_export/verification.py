"""Comparing an exported graph in ONNX Runtime with the torch model."""

from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from gatewise.deployment.fitted_model import FittedModel, InferenceModule
from gatewise.exceptions import ExportError

_TOLERANCE = 1e-3  # Relative to an output's largest value. Rounding errors are about 1e-6.
_TEST_SIZES = ((1, 1), (3, 2), (5, 71))  # Sample and step counts, all different from the traced ones.


def verify_graph(content: bytes, model: FittedModel) -> dict[str, Any]:
    """Run the ONNX file `content` on random inputs, and return the report that `export_onnx` documents.

    Raises:
        ExportError: If the graph fails to run, or its outputs differ from those of `model`.
    """
    batches = [_make_test_batch(model, sample_count, step_count) for sample_count, step_count in _TEST_SIZES]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Every error that it would log is also raised.
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        inputs = {value.name: value.shape for value in session.get_inputs()}
        results = [_run_session(session, x, inputs.get("state"), 2 if model.channels_first else 1) for x in batches]
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        raise ExportError(f"ONNX Runtime cannot run this model's graph, so it was not written: {error}") from error
    with torch.no_grad():
        expected = np.concatenate([InferenceModule(model)(torch.from_numpy(x)).numpy() for x in batches])
    differences = abs(np.concatenate(results) - expected)
    scale = abs(expected).max(axis=0) if model.classes is None else 1
    if not (differences <= _TOLERANCE * scale).all():
        raise ExportError(
            f"ONNX Runtime's predictions differ from the model's by {differences.max():.2g}, so the graph was not "
            "written; if an activation is unbounded or depends on more than its input, replace it, and otherwise "
            "report this bug"
        )
    outputs = {value.name: value.shape for value in session.get_outputs()}
    return {"inputs": inputs, "outputs": outputs, "largest_difference": float(differences.max())}


def _make_test_batch(model: FittedModel, sample_count: int, step_count: int) -> NDArray[Any]:
    """Draw random input on the scale of the training data, with about 10% missing values."""
    generator, sizes = np.random.default_rng(step_count), {"samples": sample_count, "time": step_count}
    noise = generator.normal(size=[sizes[size] if isinstance(size, str) else size for size in model.input_shape])
    noise = noise.swapaxes(1, 2) if model.channels_first else noise
    x = model.input_center.numpy() + noise * model.input_scale.numpy()
    x[:, 1:][generator.random(x[:, 1:].shape) < 0.1] = np.nan  # A forecast needs at least one observed step.
    x = x.swapaxes(1, 2) if model.channels_first else x
    return np.ascontiguousarray(x, np.float64 if model.input_dtype == torch.float64 else np.float32)


def _run_session(session: Any, x: NDArray[Any], state_shape: list[Any] | None, time_axis: int) -> Any:
    """Run the graph on `x`, in up to three chunks if it is stateful."""
    if state_shape is None:
        return session.run(None, {"x": x})[0]
    state = np.zeros((len(x), state_shape[1]), dtype=np.float32)
    for chunk in np.array_split(x, min(x.shape[time_axis], 3), axis=time_axis):
        result, state = session.run(None, {"x": np.ascontiguousarray(chunk), "state": state})
    return result
