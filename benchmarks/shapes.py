"""The problem sizes: a fixed list over the whole range, and random draws from that range."""

import math
import random
from typing import Literal, NamedTuple, get_args

Mode = Literal["training", "inference"]
MODES: tuple[Mode, ...] = get_args(Mode)


class ProblemShape(NamedTuple):
    batch_size: int
    step_count: int
    input_size: int
    hidden_size: int

    def __str__(self) -> str:
        return ", ".join(map(str, self))

    @property
    def is_typical(self) -> bool:
        """Whether this is the size of a typical model for sensor data."""
        return self.batch_size >= 16 and self.input_size < 100 and self.hidden_size <= 128

    def count_multiply_adds(self, gate_count: int, mode: Mode) -> int:
        """Count the work of the matrix products. Training adds the gradients of both weights and of the state."""
        depth = (
            self.input_size + self.hidden_size if mode == "inference" else 2 * self.input_size + 3 * self.hidden_size
        )
        return self.batch_size * self.step_count * gate_count * self.hidden_size * depth


MIN_SHAPE = ProblemShape(1, 16, 1, 16)
MAX_SHAPE = ProblemShape(512, 4096, 2000, 512)

SHAPES = (
    # Typical sizes.
    ProblemShape(16, 50, 12, 32),
    ProblemShape(16, 200, 40, 128),
    ProblemShape(17, 33, 13, 23),
    ProblemShape(30, 29, 12, 100),
    ProblemShape(32, 60, 5, 64),
    ProblemShape(32, 60, 1, 50),
    ProblemShape(32, 1024, 3, 32),
    ProblemShape(50, 75, 63, 77),
    ProblemShape(64, 128, 9, 64),
    ProblemShape(64, 128, 9, 128),
    ProblemShape(128, 24, 30, 16),
    ProblemShape(128, 80, 3, 48),
    ProblemShape(512, 32, 10, 64),
    # Small batches.
    MIN_SHAPE,
    ProblemShape(1, 128, 9, 64),
    ProblemShape(3, 47, 7, 129),
    ProblemShape(7, 90, 17, 35),
    ProblemShape(4, 4096, 2, 24),
    # Small batches with large hidden sizes.
    ProblemShape(1, 200, 40, 256),
    ProblemShape(1, 100, 64, 512),
    ProblemShape(4, 64, 80, 384),
    ProblemShape(9, 40, 33, 300),
    # Wide inputs.
    ProblemShape(1, 30, 2000, 32),
    ProblemShape(16, 50, 300, 100),
    ProblemShape(32, 30, 1662, 64),
    # Large along every axis.
    ProblemShape(64, 128, 128, 256),
    ProblemShape(32, 32, 256, 512),
    ProblemShape(512, 16, 100, 200),
)

# One shape per category, for the cells that differ from another only in their element-wise work.
REPRESENTATIVE_SHAPES = (
    ProblemShape(17, 33, 13, 23),
    ProblemShape(64, 128, 9, 64),
    ProblemShape(1, 128, 9, 64),
    ProblemShape(16, 50, 300, 100),
)

# Above these limits, a slow baseline takes seconds per call.
_MAX_MULTIPLY_ADDS = 8e9
_MAX_OUTPUT_SIZE = 4e6


def draw_random_shapes(count: int, seed: int) -> list[ProblemShape]:
    """Draw `count` distinct shapes log-uniformly from the range, excluding `SHAPES` and those above the limits."""
    generator = random.Random(seed)
    shapes: list[ProblemShape] = []
    while len(shapes) < count:
        logs = (
            generator.uniform(math.log(low), math.log(high)) for low, high in zip(MIN_SHAPE, MAX_SHAPE, strict=True)
        )
        shape = ProblemShape(*(round(math.exp(log)) for log in logs))
        is_within_limits = (
            shape.count_multiply_adds(gate_count=3, mode="training") <= _MAX_MULTIPLY_ADDS
            and shape.batch_size * shape.step_count * shape.hidden_size <= _MAX_OUTPUT_SIZE
        )
        if is_within_limits and shape not in (*SHAPES, *shapes):
            shapes.append(shape)
    return shapes
