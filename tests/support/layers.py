"""Layers and inputs for tests. Each new cell, activation or size compiles a kernel, so most tests share these."""

from functools import partial

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence

import gatewise as gw
from tests.support.compare import call_with_seed

INPUT_SIZE, HIDDEN_SIZE = 5, 19
STEP_COUNT, BATCH_SIZE = 7, 3

LAYER_FACTORIES = {
    "gru": gw.nn.GRU,
    "sst": gw.nn.SSTGRU,
    "mop": gw.nn.MOPGRU,
    "lstm": gw.nn.LSTM,
    "trained": partial(gw.nn.SSTGRU, candidate="nipuna"),
}
PADDINGS = ("none", "lengths", "mask", "packed")

parametrize_layer_kinds = pytest.mark.parametrize("kind", LAYER_FACTORIES)


def make_layer(kind="sst", input_size=INPUT_SIZE, hidden_size=HIDDEN_SIZE, *, backend="fused", **options):
    return LAYER_FACTORIES[kind](input_size, hidden_size, backend=backend, **options)


def make_layer_pair(name, backend="fused", **options):
    """Create gatewise's and torch's module called `name`, from the same seed."""
    layer = call_with_seed(getattr(gw.nn, name), INPUT_SIZE, HIDDEN_SIZE, backend=backend, **options)
    return layer, call_with_seed(getattr(torch.nn, name), INPUT_SIZE, HIDDEN_SIZE, **options)


def make_input(layer, steps=STEP_COUNT, batch=BATCH_SIZE):
    return torch.randn(*((batch, steps) if layer.batch_first else (steps, batch)), layer.input_size)


def make_state(layer, batch=BATCH_SIZE):
    """Create a random `hx`. With `batch=None` it has no batch axis."""
    leading_shape = (layer.num_layers * (1 + layer.bidirectional), *([] if batch is None else [batch]))
    hidden = torch.randn(*leading_shape, layer.proj_size or layer.hidden_size) / 2
    return (hidden, torch.randn(*leading_shape, layer.hidden_size)) if isinstance(layer, gw.nn.LSTM) else hidden


def make_call(layer, steps=STEP_COUNT, batch=BATCH_SIZE, padding="none"):
    """Create keywords for `run_forward_backward`: a random input and state, with one of `PADDINGS`."""
    call = {"x": make_input(layer, steps, batch), "hx": make_state(layer, batch)}
    if padding == "lengths":
        call["lengths"] = torch.randint(steps + 1, (batch,))
    elif padding == "mask":
        call["mask"] = torch.rand(call["x"].shape[:2]) < 0.7
    elif padding == "packed":
        lengths = torch.randint(1, steps + 1, (batch,))
        call["x"] = pack_padded_sequence(call["x"], lengths, layer.batch_first, enforce_sorted=False)
    return call
