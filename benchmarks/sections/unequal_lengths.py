"""A padded batch: `lengths=` compared with the full-length input and with torch's packed input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch.nn.utils.rnn import pack_padded_sequence

from benchmarks.cells import GRU
from benchmarks.check import check_close
from benchmarks.results import Row, serialize_timings
from benchmarks.shapes import MODES, ProblemShape
from benchmarks.workload import Run, Workload
from gatewise._utils.timing import time_interleaved

_SHAPES = (ProblemShape(32, 100, 12, 64), ProblemShape(64, 256, 9, 128))


def measure_section(shapes: Sequence[ProblemShape] = _SHAPES, device: str = "cpu") -> Iterator[Row]:
    for shape in shapes:
        for mode in MODES:
            yield _measure_case(Workload.create_random(GRU, shape, mode, device))


def _measure_case(workload: Workload) -> Row:
    shape = workload.shape
    lengths = torch.linspace(1, shape.step_count, shape.batch_size).round().long()[torch.randperm(shape.batch_size)]
    runs = {
        "gatewise lengths": workload.make_layer_run(GRU.build_layer(shape, workload.backend), lengths=lengths),
        "gatewise full": workload.make_layer_run(GRU.build_layer(shape, workload.backend)),
        "torch packed": _make_packed_run(workload, lengths),
        "torch full": workload.make_layer_run(GRU.build_torch_layer(shape)),
    }
    with workload.make_grad_context():
        output, *gradients = runs["gatewise lengths"]()
        check_close(f"lengths at {shape}", [_pack_sequences(output, lengths).data, *gradients], runs["torch packed"]())
        timings = time_interleaved(runs, rounds=3)
    valid_fraction = round(lengths.sum().item() / (shape.batch_size * shape.step_count), 3)
    return {"mode": workload.mode, "shape": shape, "real_share": valid_fraction, "times": serialize_timings(timings)}


def _make_packed_run(workload: Workload, lengths: torch.Tensor) -> Run:
    """Packing is excluded from torch's time, and its output stays packed."""
    layer = GRU.build_torch_layer(workload.shape).to(workload.input.device)
    layer.load_state_dict(workload.weights._asdict())
    input = _pack_sequences(workload.input, lengths)
    packed = replace(workload, grad_output=_pack_sequences(workload.grad_output, lengths).data)
    return packed.make_run(lambda: layer(input)[0].data, list(layer.parameters()))


def _pack_sequences(padded: torch.Tensor, lengths: torch.Tensor) -> torch.nn.utils.rnn.PackedSequence:
    return pack_padded_sequence(padded, lengths, enforce_sorted=False)
