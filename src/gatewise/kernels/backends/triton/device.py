"""Queries the capabilities of a device."""

from functools import cache

import torch

_MIN_CAPABILITY = (8, 0)


@cache
def find_unsupported_device_reason(device: torch.device) -> str | None:
    """Return why the Triton kernels cannot run on `device`, or None if they can."""
    try:
        import triton
    except ImportError:
        return "Triton is not installed (the extra is called triton)"
    if triton.knobs.runtime.interpret:
        return None if device.type == "cpu" else "under TRITON_INTERPRET=1, the Triton kernels take CPU tensors"
    if device.type != "cuda" or torch.version.hip:
        return f"the Triton kernels need an NVIDIA GPU, or TRITON_INTERPRET=1 for CPU tensors; got {device}"
    if torch.cuda.get_device_capability(device) < _MIN_CAPABILITY:
        return f"the Triton kernels need compute capability 8.0 or later; got {torch.cuda.get_device_name(device)}"
    try:
        triton.runtime.driver.active.get_current_target()
    except Exception as error:  # Triton builds its driver module here. Without a C compiler, the error type varies.
        return f"Triton failed to initialize: {error}"
    return None


@cache
def count_concurrent_programs(device: torch.device) -> int:
    """Return how many programs are guaranteed to run concurrently. The interpreter runs them sequentially."""
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 1


def allows_tf32(dtype: torch.dtype) -> bool:
    """Return whether products may use TF32: per torch's setting for float32, and always for 16-bit types (exact)."""
    return dtype is not torch.float32 or torch.backends.cuda.matmul.fp32_precision == "tf32"
