"""The timed implementations. Each module's `make_runners(workload)` returns one runner per setting of a library."""

from importlib import import_module

from benchmarks.workload import BenchmarkRunner, Workload

_MODULES = {
    "gatewise": "gatewise_layer",
    "torch": "torch_layer",
    "jax": "jax_scan",
    "onnxruntime": "onnx_op",
    "loop": "torch_loop",
}


def make_runners(name: str, workload: Workload) -> list[BenchmarkRunner]:
    # A baseline's library is imported only if that baseline runs.
    return import_module(f"{__name__}.{_MODULES[name]}").make_runners(workload)
