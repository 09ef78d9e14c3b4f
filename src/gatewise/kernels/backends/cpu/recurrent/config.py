"""The compile-time sizes of a recurrent kernel. The batch size and the sequence lengths are runtime arguments."""

from dataclasses import dataclass

from gatewise.kernels.backends.common import ceil_div
from gatewise.kernels.backends.cpu.llvm.target import VectorTarget

L2_CACHE_FLOATS = 128 * 1024
"""A conservative size of the data that stays in the L2 cache of one core."""


@dataclass(frozen=True)
class CpuKernelConfig:
    """The sizes that a recurrent kernel is specialized for.

    Attributes:
        shard_count: The number of threads that split the hidden axis. They synchronize before each recurrent product.
        packs_input_weights: Whether the kernel packs the input weights, or reads them in torch's layout.
        packs_hidden_weights: The same for the hidden weights.
    """

    target: VectorTarget
    gate_count: int
    input_size: int
    hidden_size: int
    shard_count: int = 1
    packs_input_weights: bool = True
    packs_hidden_weights: bool = True

    def get_shard_width(self, column_count: int) -> int:
        """Return how many of `column_count` columns each shard covers, as a multiple of the lane count."""
        return ceil_div(self.target.count_vectors(column_count), self.shard_count) * self.target.lane_count

    @property
    def padded_hidden_size(self) -> int:
        return self.target.pad_to_vectors(self.hidden_size)

    @property
    def weight_row_count(self) -> int:
        return self.gate_count * self.hidden_size

    @property
    def weight_count(self) -> int:
        """The number of elements in the two weight matrices of one direction."""
        return self.weight_row_count * (self.input_size + self.hidden_size)

    @property
    def max_block_size(self) -> int:
        """The number of sequences that advance together. Weights that exceed the cache are amortized over more."""
        return 64 if self.weight_row_count * self.hidden_size > L2_CACHE_FLOATS else 16

    def get_chunk_size(self, *, is_backward: bool) -> int:
        """Return the number of rows, from one or more steps, in each input projection or weight gradient product."""
        if self.weight_count > L2_CACHE_FLOATS:
            return 128
        return 64 if is_backward else 32
