"""The layout of a recurrent kernel's arguments, which the code generator and the caller must agree on."""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from gatewise.kernels.backends.common import WEIGHT_NAMES
from gatewise.kernels.backends.cpu.threads import CpuKernel, make_packer
from gatewise.kernels.ir.stages import StepProgram

SCHEDULE_FIELDS = ("task_count", "block_size", "batch_size", "direction_count", "entries", "row_table", "step_stride")
ENTRY_FIELDS = ("sequence", "start", "row_offset")
"""The columns of the `entries` table. See `BatchSchedule`."""


class ArgumentLayout:
    """The ``int64`` arguments of the forward or the backward kernels of `program`.

    In the backward pass, ``output`` and ``final_states`` point to the gradients of those results. ``weights`` and
    ``weight_gradients`` always have room for two directions.

    Attributes:
        offsets: The index of the first value of each field.
        pack_values: Packs the values that follow `SCHEDULE_FIELDS`.
    """

    def __init__(self, program: StepProgram, is_backward: bool) -> None:
        state_count, weight_count = program.state_count, 2 * len(WEIGHT_NAMES)
        sizes = dict.fromkeys((*SCHEDULE_FIELDS, "scratch", "region_size", "output_stride", "saved", "output"), 1)
        sizes.update(final_states=state_count, input=1, dropout_mask=1, initial_states=state_count)
        sizes.update(parameters=len(program.step.parameter_is_per_unit), weights=weight_count)
        if is_backward:
            sizes.update(needs_weight_gradients=1, parameter_gradients=1, input_gradients=2)
            sizes.update(initial_state_gradients=state_count, weight_gradients=weight_count)
        self.offsets = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        self.pack_values = make_packer(sum(sizes.values()) - len(SCHEDULE_FIELDS))


class CompiledPass(NamedTuple):
    """The kernels of a forward or backward pass, the packer of their arguments, and the floats of a scratch region."""

    kernels: tuple[CpuKernel, ...]
    pack_values: Callable[..., bytes]
    region_size: int
