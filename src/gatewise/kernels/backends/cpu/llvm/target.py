"""The vector width and register count that code is generated for."""

import platform
from dataclasses import dataclass
from functools import cache

from llvmlite import binding

from gatewise.kernels.backends.common import ceil_div, round_up

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
CACHE_LINE_FLOATS = 16


@dataclass(frozen=True)
class VectorTarget:
    """A SIMD instruction set. Every target runs on every host, because LLVM splits vectors that are too wide.

    Attributes:
        lane_count: Number of float32 values in a vector register.
        register_count: Number of vector registers.
    """

    lane_count: int
    register_count: int

    @property
    def tile_height(self) -> int:
        """The maximum number of rows in a register tile of a matrix product."""
        return self.register_count // 4

    def count_vectors(self, float_count: int) -> int:
        """Return the number of vectors that hold `float_count` values."""
        return ceil_div(float_count, self.lane_count)

    def pad_to_vectors(self, float_count: int) -> int:
        """Round `float_count` up to a multiple of `lane_count`."""
        return round_up(float_count, self.lane_count)


AVX512, AVX2, NEON, SSE = VectorTarget(16, 32), VectorTarget(8, 16), VectorTarget(4, 32), VectorTarget(4, 16)


@cache
def get_host_features() -> binding.FeatureMap:
    """Return the CPU features of the host. If LLVM cannot list them the map is empty, and the CPU name implies them."""
    try:
        return binding.get_host_cpu_features()
    except RuntimeError:
        return binding.FeatureMap()


@cache
def get_host_target() -> VectorTarget:
    """Return the widest target that the host supports natively."""
    if not IS_X86:
        return NEON
    features = get_host_features()
    return AVX512 if features.get("avx512f") else AVX2 if features.get("avx") else SSE
