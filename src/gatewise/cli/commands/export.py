"""``gatewise export``."""

from pathlib import Path
from typing import Annotated

import typer

from gatewise._utils.files import check_output
from gatewise.cli.options import JsonOption, ModelArgument, UnusedSeedOption, make_path_option
from gatewise.cli.rendering.console import print_fields, print_json


def run_command(
    model_file: ModelArgument,
    output: Annotated[Path, make_path_option("--output", "-o", help="ONNX file to write.")],
    stateful: Annotated[
        bool, typer.Option("--stateful", help="Add a state input and output, for streaming. Needs a --causal model.")
    ] = False,
    seed: UnusedSeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Export a saved model to one ONNX file."""
    check_output(output, model_file)

    from gatewise import load

    graph = load(model_file).export_onnx(output, stateful=stateful)
    inputs, outputs, difference = graph["inputs"], graph["outputs"], graph["largest_difference"]
    if as_json:
        print_json({"output": output, "inputs": inputs, "outputs": outputs, "largest_difference": difference})
        return
    print_fields(
        {
            "ONNX file": output,
            "Inputs": _format_shapes(inputs),
            "Outputs": _format_shapes(outputs),
            "Checked": f"ONNX Runtime matches the model's predictions to within {difference:.1e}",
        }
    )


def _format_shapes(shapes: dict[str, list[int | str]]) -> str:
    return ", ".join(f"{name} ({', '.join(map(str, shape))})" for name, shape in shapes.items())
