"""Description and thread settings of the benchmark machine."""

import os
import platform
import re
from pathlib import Path

import torch
from llvmlite import binding

from benchmarks.peak import get_lane_count, measure_peak_throughput
from benchmarks.results import Row
from benchmarks.versions import get_versions

_PACKAGES = ("gatewise", "torch", "jax", "onnxruntime", "llvmlite")


def use_threads(threads: int) -> None:
    """Limit all implementations to `threads`. JAX has no such setting, and follows the CPU affinity."""
    torch.set_num_threads(threads)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def describe_machine() -> Row:
    peak = float(f"{measure_peak_throughput(torch.get_num_threads()):.4g}")
    return describe_hardware() | {"peak_multiply_adds": peak, "versions": get_versions(*_PACKAGES)}


def describe_hardware() -> Row:
    return {
        "processor": f"{_get_processor_name()} ({binding.get_host_cpu_name()})",
        "system": f"{platform.system()} {platform.machine()}",
        "vector_bits": 32 * get_lane_count(),
        "threads": torch.get_num_threads(),
    }


def _get_processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpu_info.read_text()) if cpu_info.exists() else None
    return match[1] if match else platform.processor() or platform.machine()
