"""Exporting a fitted model as one ONNX file. Only the submodules import the optional ONNX packages."""

import json
from importlib.util import find_spec
from typing import Any

from gatewise._utils.files import StrPath, check_output, write_atomically
from gatewise._utils.formatting import format_option
from gatewise.deployment.fitted_model import FittedModel
from gatewise.exceptions import ExportError, MissingDependencyError

_REQUIRED_PACKAGES = ("onnx", "onnxscript", "onnxruntime")


class MissingOnnxError(MissingDependencyError, ModuleNotFoundError):
    """A package of the ``onnx`` extra is not installed."""


def export_onnx(model: FittedModel, path: StrPath, stateful: bool = False) -> dict[str, Any]:
    """Write the ONNX graph of a model, after verifying it with ONNX Runtime.

    Args:
        model: The model to export.
        path: The output file.
        stateful: Whether the graph takes and returns the recurrent state.

    Returns:
        The shapes of the `inputs` and `outputs` by name, and the `largest_difference` found in the verification.

    Raises:
        ExportError: If the model cannot be exported, or the graph computes different predictions.
        MissingDependencyError: If the ``onnx`` extra is not installed.
    """
    if stateful and not getattr(model.network, "causal", False):
        raise ExportError(
            f"{format_option('stateful', True)} needs a causal model, which is a sequence classifier or regressor "
            f"trained with {format_option('causal', True)}; export this model without that option"
        )
    check_output(path)
    if missing := [name for name in _REQUIRED_PACKAGES if find_spec(name) is None]:
        raise MissingOnnxError(
            f"exporting to ONNX needs {', '.join(missing)}; install the extra: pip install 'gatewise[onnx]'",
            name=missing[0],
        )
    from gatewise.deployment.onnx_export.graph import build_graph
    from gatewise.deployment.onnx_export.verification import verify_graph

    metadata = {
        "classes": None if model.classes is None else model.classes.tolist(),
        "targets": model.target_names,
        "channels": model.schema.channels,
        "window": model.window,
        "rate": model.schema.rate,
        "missing_value": model.schema.options.missing_value,
    }
    content = build_graph(model, stateful, {key: json.dumps(value, default=str) for key, value in metadata.items()})
    report = verify_graph(content, model)
    write_atomically(path, content)
    return report
