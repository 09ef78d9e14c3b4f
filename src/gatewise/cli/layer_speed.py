"""The demo's benchmark of `SSTGRU` against `torch.nn.GRU`."""

from functools import partial

import torch
from torch import nn

from gatewise._utils.timing import time_interleaved
from gatewise.nn import SSTGRU


def measure_layer_speed(batch_size: int, step_count: int, input_size: int, hidden_size: int) -> dict[str, float]:
    """Time a forward and a backward pass of both layers on one input.

    Returns:
        The JSON object "layer_speed": the sizes, the thread count, and each layer's median time in seconds.
    """
    with torch.random.fork_rng(devices=[]):
        x, grad_output = (torch.randn(step_count, batch_size, size) for size in (input_size, hidden_size))
        layers = {"sst": SSTGRU(input_size, hidden_size), "torch": nn.GRU(input_size, hidden_size)}

    def run_passes(layer: nn.Module) -> None:
        layer.zero_grad()
        layer(x)[0].backward(grad_output)

    runs = {name: partial(run_passes, layer) for name, layer in layers.items()}
    timings = time_interleaved(runs, rounds=5, seconds_per_turn=0.1)
    return {
        "batch": batch_size,
        "steps": step_count,
        "inputs": input_size,
        "units": hidden_size,
        "threads": torch.get_num_threads(),
        "sst_seconds": timings["sst"].median,
        "torch_seconds": timings["torch"].median,
    }
