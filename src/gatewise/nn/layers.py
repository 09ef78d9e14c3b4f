"""The recurrent layers. Each takes every argument of torch's layer, and adds keyword arguments."""

from typing import Any

import torch

from gatewise import cells
from gatewise.cells import Activation, Reset, Update
from gatewise.kernels.dispatch import BackendName
from gatewise.nn.stack import RecurrentStack


class GRU(RecurrentStack):
    """A GRU with any activations. With the defaults it computes what `torch.nn.GRU` does, from the same weights.

    Unlike cuDNN's kernels, the fused kernels also compute gradients in evaluation mode.

    Args:
        input_size: The number of input features.
        hidden_size: The size of the hidden state.
        num_layers: The number of stacked layers.
        bias: Whether the layers have biases.
        batch_first: Whether the input and the output have shape `(batch, time, features)`.
        dropout: The dropout probability between stacked layers.
        bidirectional: Whether each layer also runs backward in time.
        device: The device of the weights.
        dtype: The dtype of the weights.
        gate: The activation of the reset and update gates: a name, or any element-wise function or module. A module
            is not copied, and keeps its dtype and device until the layer is moved.
        candidate: The activation of the candidate state.
        reset: Whether the reset gate applies "after" the recurrent product, as in torch, or "before" it.
        update: Whether the update gate is the fraction of the previous state to "keep", as in torch, or the fraction
            of the candidate to "write".
        recurrent_dropout: The dropout probability of the state in the recurrent products. Each sequence uses one mask
            for all its steps.
        backend: "auto" runs the fused kernels if they support the call. "fused" raises if they do not, which also
            exposes the silent fallback under `torch.compile`. "triton" also raises, and always selects the GPU
            kernels. "reference" runs a loop in plain torch.

    Examples:
        >>> layer = GRU(9, 64, batch_first=True, gate=lambda x: torch.sigmoid(x) ** 3)
        >>> output, h_n = layer(torch.randn(2, 100, 9), lengths=[100, 60])
        >>> output.shape, h_n.shape
        (torch.Size([2, 100, 64]), torch.Size([1, 2, 64]))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        gate: str | Activation = "sigmoid",
        candidate: str | Activation = "tanh",
        reset: Reset = "after",
        update: Update = "keep",
        recurrent_dropout: float = 0.0,
        backend: BackendName = "auto",
    ) -> None:
        arguments = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype)
        super().__init__(cells.GRU(reset, update), *arguments, gate, candidate, recurrent_dropout, backend)

    @property
    def reset(self) -> Reset:
        """The `reset` argument."""
        return self.cell.reset  # type: ignore[attr-defined, no-any-return]

    @property
    def update(self) -> Update:
        """The `update` argument."""
        return self.cell.update  # type: ignore[attr-defined, no-any-return]


class SSTGRU(GRU):
    """The GRU of the SST paper's diagram.

    It takes the arguments of `GRU`, with the defaults `gate="squared_sigmoid"`, `reset="before"` and `update="write"`.

    Examples:
        >>> SSTGRU(9, 64)(torch.randn(128, 32, 9))[0].shape
        torch.Size([128, 32, 64])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        gate: str | Activation = "squared_sigmoid",
        reset: Reset = "before",
        update: Update = "write",
        **kwargs: Any,
    ) -> None:
        arguments = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, device, dtype)
        super().__init__(*arguments, gate=gate, reset=reset, update=update, **kwargs)


class MOPGRU(RecurrentStack):
    """The GRU of Subramanian et al. (2022): the reset gate also scales the update gate, and the candidate is an ELU.

    It takes the arguments of `GRU`, except `reset` and `update`.

    Examples:
        >>> MOPGRU(9, 64, gate="squared_sigmoid")(torch.randn(30, 4, 9))[0].shape
        torch.Size([30, 4, 64])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        gate: str | Activation = "sigmoid",
        candidate: str | Activation = "elu",
        recurrent_dropout: float = 0.0,
        backend: BackendName = "auto",
    ) -> None:
        arguments = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, 0, device, dtype)
        super().__init__(cells.MOPGRU(), *arguments, gate, candidate, recurrent_dropout, backend)


class LSTM(RecurrentStack):
    """An LSTM with any activations. With the defaults it computes what `torch.nn.LSTM` does, from the same weights.

    `gate` is the activation of the three gates, and `candidate` replaces both uses of tanh. The other keyword
    arguments are those of `GRU`. The fused kernels do not support `proj_size`.

    Examples:
        >>> output, (h_n, c_n) = LSTM(9, 64, gate="squared_sigmoid")(torch.randn(30, 4, 9))
        >>> c_n.shape
        torch.Size([1, 4, 64])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        gate: str | Activation = "sigmoid",
        candidate: str | Activation = "tanh",
        recurrent_dropout: float = 0.0,
        backend: BackendName = "auto",
    ) -> None:
        arguments = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, proj_size)
        super().__init__(cells.LSTM(), *arguments, device, dtype, gate, candidate, recurrent_dropout, backend)
