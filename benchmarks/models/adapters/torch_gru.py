"""The default classifier with `torch.nn.GRU` as its recurrent layer."""

from typing import Any

from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from benchmarks.models.adapters import gatewise as default
from gatewise.networks import recurrent

PACKAGES = ("gatewise", "torch")
TORCH_PARAMETERS = {"activation": "standard", "reset": "after", "update": "keep"}


class TorchGRUAdapter(nn.GRU):
    """`torch.nn.GRU` with the constructor and call signatures of `gatewise.nn.GRU`."""

    def __init__(
        self, *sizes: int, gate: Any, candidate: Any, reset: str, update: str, recurrent_dropout: float, **options: Any
    ) -> None:
        if (gate, candidate, reset, update, recurrent_dropout) != ("sigmoid", "tanh", "after", "keep", 0):
            raise ValueError("torch.nn.GRU supports no custom activation, reset, update or recurrent dropout")
        super().__init__(*sizes, **options)

    def forward(
        self, x: Tensor, state: Tensor | None = None, *, lengths: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if lengths is None:
            return super().forward(x, state)
        packed, final = super().forward(pack_padded_sequence(x, lengths, self.batch_first, enforce_sorted=False), state)
        return pad_packed_sequence(packed, self.batch_first, total_length=x.shape[int(self.batch_first)])[0], final


def prepare_classifier(*arguments: Any) -> tuple[Any, Any, Any]:
    recurrent.LAYER_TYPES["gru"] = TorchGRUAdapter  # Never restored: the process runs one job.
    classifier, X_train, X_test = default.prepare_classifier(*arguments)
    return classifier.set_params(**TORCH_PARAMETERS), X_train, X_test
