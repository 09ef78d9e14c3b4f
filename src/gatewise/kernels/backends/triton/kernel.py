"""Compiles and launches generated source, on a GPU or in Triton's interpreter."""

import hashlib
import linecache
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch

from gatewise.kernels.backends.triton.source import KernelSource


class TritonKernel:
    """A generated kernel, which is compiled for each device at its first launch there."""

    def __init__(self, source: KernelSource) -> None:
        self.source, self.argument_names = source, tuple(source.arguments)
        self._function = define_jit_function(source.name, source.text)
        self._options = {
            "num_warps": source.warp_count,
            "num_stages": 2,
            "enable_fp_fusion": True,
            "launch_cooperative_grid": source.is_cooperative,
        }
        self._binaries: dict[int, Any] = {}

    def compile_binary(self, target: Any = None) -> Any:
        """Compile for the `GPUTarget` `target`, or for the current GPU. Triton caches the result on disk."""
        import triton

        source = triton.compiler.ASTSource(self._function, dict.fromkeys(self.argument_names, "i64"))
        return triton.compile(source, target=target, options=self._options)

    def launch_grid(self, device: torch.device, grid: tuple[int, int, int], arguments: Mapping[str, int]) -> None:
        """Launch on torch's current stream. Entries of `arguments` that the kernel does not declare are ignored."""
        values = [arguments[name] for name in self.argument_names]
        if (index := device.index) is None:
            # The interpreter computes with NumPy, which warns where a GPU silently returns infinity or NaN.
            with np.errstate(all="ignore"):
                self._function[grid](*values)
            return
        with torch.cuda.device(index):
            # Calling the binary directly skips the JIT dispatch, which takes longer than the launch.
            binary = self._binaries.get(index) or self._binaries.setdefault(index, self.compile_binary())
            binary[grid](*values, stream=_load_stream_getter()(index))


@cache
def _load_stream_getter() -> Callable[[int], int]:
    """Return Triton's function from a device index to the handle of torch's current stream on that device."""
    import triton

    return triton.runtime.driver.active.get_current_stream  # type: ignore[no-any-return]


def define_jit_function(name: str, text: str) -> Any:
    """Execute the definition `text` of the function `name`, and wrap it in `triton.jit`."""
    import triton

    # Triton reads a function's source with `inspect`, which looks in the line cache.
    path = f"<gatewise {name} {hashlib.sha256(text.encode()).hexdigest()}>"
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    namespace = {"__name__": __name__, "tl": triton.language}
    exec(compile(text, path, "exec"), namespace)
    return triton.jit(namespace[name])
