"""The imports, library calls and commands to time."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import gatewise as gw
from benchmarks.interfaces.inputs import SIZES, BenchmarkInputs

Call = Callable[[], object]

_SMALL, _LARGE = ("small",), ("large",)
_PLACEHOLDER_ATTRIBUTES = {"NPZ": "arrays", "LOG": "table", "PRICES": "prices", "MODEL": "model_file"}


@dataclass(frozen=True)
class Interface:
    """One timed operation. `prepare_call` does the untimed setup, and returns the call to time."""

    title: str
    prepare_call: Callable[[BenchmarkInputs], Call]
    sizes: tuple[str, ...] = tuple(SIZES)
    is_repeatable: bool = True


def _run_python(inputs: BenchmarkInputs, *arguments: object) -> None:
    process = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=inputs.directory, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(f"{process.args} failed:\n{process.stderr}")


def _make_statement_interface(code: str) -> Interface:
    return Interface(f"`{code}`", lambda inputs: partial(_run_python, inputs, "-c", code), _SMALL)


def _make_command_interface(line: str, sizes: tuple[str, ...] = tuple(SIZES), is_training: bool = False) -> Interface:
    def prepare_call(inputs: BenchmarkInputs) -> Call:
        arguments = [
            getattr(inputs, _PLACEHOLDER_ATTRIBUTES[token]) if token in _PLACEHOLDER_ATTRIBUTES else token
            for token in line.split()
        ]
        epoch_arguments = ["--epochs", inputs.epochs] if is_training and inputs.epochs else []
        return partial(_run_python, inputs, "-m", "gatewise", *arguments, *epoch_arguments)

    return Interface(f"`gatewise {line}`", prepare_call, sizes)


def _make_property_interface(
    title: str, property_name: str, dependency_name: str, sizes: tuple[str, ...] = tuple(SIZES)
) -> Interface:
    """Time the first access to the cached property `property_name`, after computing `dependency_name` untimed."""

    def prepare_call(inputs: BenchmarkInputs) -> Call:
        getattr(inputs, dependency_name)
        vars(inputs).pop(property_name, None)
        return partial(getattr, inputs, property_name)

    return Interface(title, prepare_call, sizes, is_repeatable=False)


def _prepare_stream_update(inputs: BenchmarkInputs) -> Call:
    stream = inputs.model.stream()
    stream.update(inputs.X[0])
    return partial(stream.update, inputs.X[1, 0])


def _prepare_graph_step(inputs: BenchmarkInputs) -> Call:
    import onnxruntime  # Optional: rendering the page does not need it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(inputs.stateful_graph, options)
    state = np.zeros((1, session.get_inputs()[1].shape[1]), np.float32)
    return partial(session.run, None, {"x": inputs.X[:1, :1], "state": state})


SECTIONS = {
    "imports": {
        "import-torch": _make_statement_interface("import torch"),
        "import": _make_statement_interface("import gatewise"),
        "import-nn": _make_statement_interface("import gatewise.nn"),
        "import-estimator": _make_statement_interface("from gatewise import SequenceClassifier"),
    },
    "library": {
        "read-arrays": Interface("`gw.read(NPZ)`", lambda inputs: partial(gw.read, inputs.arrays)),
        "read-table": Interface(
            "`gw.read(LOG, window=128, step=64)`", lambda inputs: partial(gw.read, inputs.table, window=128, step=64)
        ),
        "fit": _make_property_interface("`fit`, compiling included", "model", dependency_name="X"),
        "predict": Interface("`predict`, every sample", lambda inputs: partial(inputs.model.predict, inputs.X)),
        "predict-one": Interface("`predict`, one sample", lambda inputs: partial(inputs.model.predict, inputs.X[:1])),
        "stream": Interface("`stream.update`, one frame", _prepare_stream_update),
        "save": Interface("`save`", lambda inputs: partial(inputs.model.save, inputs.directory / "copy.gw")),
        "load": Interface("`gw.load`", lambda inputs: partial(gw.load, inputs.model_file)),
        "export": _make_property_interface(
            "`export_onnx(stateful=True)`, with its imports", "stateful_graph", "causal_model", _LARGE
        ),
        "graph-step": Interface("One step of that graph in ONNX Runtime", _prepare_graph_step, _LARGE),
        "compare": _make_property_interface("`gw.compare`, 10 fits of one epoch", "comparison", "X", _SMALL),
        "report": Interface(
            "`result.to_html`",
            lambda inputs: partial(inputs.comparison.to_html, inputs.directory / "page.html"),
            _SMALL,
        ),
    },
    "commands": {
        "cli-help": _make_command_interface("--help", _SMALL),
        "cli-inspect-arrays": _make_command_interface("inspect NPZ"),
        "cli-inspect-table": _make_command_interface("inspect LOG --window 128 --step 64"),
        "cli-train": _make_command_interface("train NPZ -o new.gw", is_training=True),
        "cli-evaluate": _make_command_interface("evaluate MODEL NPZ"),
        "cli-predict": _make_command_interface("predict MODEL NPZ -o predictions.csv"),
        "cli-forecast": _make_command_interface("forecast PRICES --target Close", is_training=True),
        "cli-export": _make_command_interface("export MODEL -o model.onnx", _LARGE),
        "cli-compare": _make_command_interface(
            "compare NPZ --epochs 1 --cv 5 --n-seeds 1 --no-cache --report report.html"
        ),
        "cli-demo": _make_command_interface("demo --report demo.html", _SMALL),
    },
}
INTERFACES = {name: interface for section in SECTIONS.values() for name, interface in section.items()}
