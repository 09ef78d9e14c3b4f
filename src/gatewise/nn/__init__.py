"""Recurrent layers and activations, as torch modules."""

from gatewise.nn.activations import (
    NIPUNA,
    ShiftedSigmoid,
    SquaredSigmoid,
    SquaredTanh,
    activation_names,
    make_activation,
)
from gatewise.nn.cells import GRUCell, LSTMCell
from gatewise.nn.layers import GRU, LSTM, MOPGRU, SSTGRU

__all__ = [
    "GRU",
    "LSTM",
    "MOPGRU",
    "NIPUNA",
    "SSTGRU",
    "GRUCell",
    "LSTMCell",
    "ShiftedSigmoid",
    "SquaredSigmoid",
    "SquaredTanh",
    "activation_names",
    "make_activation",
]
