"""Forward hooks that report each layer's output in a uniform axis order, with its padding mask."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import activation
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from gatewise.nn.inputs import make_padded_layout
from gatewise.nn.stack import RecurrentStack
from gatewise.study.probes.step_hooks import RECURRENT_TYPES, ActivationCall

# These count as one layer, even if they have child modules.
_ATOMIC_TYPES = (*RECURRENT_TYPES, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention)
_CONVOLUTION_TYPES = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)
_DROPOUT_TYPES = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout)
_IGNORED_TYPES = (nn.Identity, nn.Flatten, nn.Unflatten, *_DROPOUT_TYPES, nn.ModuleList, nn.ParameterList)
_NON_ELEMENTWISE_TYPES = (nn.Softmax, nn.Softmin, nn.Softmax2d, nn.LogSoftmax, nn.GLU, nn.MultiheadAttention)


class LayerOutput(NamedTuple):
    """The output of one call of a layer.

    Attributes:
        layer: The name of the layer.
        values: The output. With more than two axes, samples are first and units are last.
        valid_mask: Shape `(batch_size, step_count)`, or None if there is no padding.
        activation_call: If the layer is an activation, its call, with shape `(row_count, unit_count)` and no padding.
    """

    layer: str
    values: Tensor
    valid_mask: Tensor | None
    activation_call: ActivationCall | None

    @property
    def valid_rows(self) -> Tensor:
        """`values` without the padding, shape `(row_count, unit_count)`."""
        return _select_valid_rows(self.values, self.valid_mask)


class LayerHooks:
    """Permanently hooks each layer of `model`, so that it calls `callback` with its output."""

    def __init__(self, model: nn.Module, callback: Callable[[LayerOutput], None]) -> None:
        self._callback = callback
        self._first_predecessors: dict[str, str] = {}
        self._reset_state()
        model.register_forward_pre_hook(self._reset_state)
        covered: set[nn.Module] = set()
        for name, module in model.named_modules():
            is_leaf = all(key == "parametrizations" for key, _ in module.named_children())
            if module in covered or isinstance(module, _IGNORED_TYPES):
                continue
            if is_leaf or isinstance(module, _ATOMIC_TYPES):
                covered.update(module.modules())
                if _can_be_activation(module):
                    module.register_forward_pre_hook(self._save_input)
                hook = partial(self._report_output, name or type(module).__name__)
                module.register_forward_hook(hook, with_kwargs=True)

    def _reset_state(self, *_: Any) -> None:
        self._predecessor, self._channel_count = "", 0
        self._time_first_shape: tuple[int, ...] | None = None
        self._valid_mask: Tensor | None = None
        self._input: Any = None

    def _save_input(self, _: nn.Module, arguments: tuple[Any, ...]) -> None:
        self._input = arguments[0].clone() if len(arguments) == 1 and isinstance(arguments[0], Tensor) else None

    def _report_output(self, name: str, module: nn.Module, _: Any, keywords: dict[str, Any], output: Any) -> None:
        x, self._input = self._input, None
        values = output[0] if type(output) is tuple else output
        if isinstance(module, nn.RNNBase | RecurrentStack):
            values = self._record_padding(module.batch_first, values, keywords)
        if not (isinstance(values, Tensor) and values.is_floating_point() and values.dim()):
            return
        if isinstance(module, (*_ATOMIC_TYPES, *_CONVOLUTION_TYPES, nn.Linear)):
            self._predecessor = name
            self._channel_count = module.out_channels if isinstance(module, _CONVOLUTION_TYPES) else 0
        elif self._first_predecessors.setdefault(name, self._predecessor) != self._predecessor:
            name = f"{name} after {self._predecessor}"  # One activation module often follows several layers.

        is_channels_first = values.dim() > 2 and values.shape[1] == self._channel_count
        is_time_first = values.shape[:-1] == self._time_first_shape

        def reorder_axes(tensor: Tensor) -> Tensor:
            return tensor.movedim(1, -1) if is_channels_first else tensor.transpose(0, 1) if is_time_first else tensor

        is_activation, values, call = x is not None and x.shape == values.shape, reorder_axes(values), None
        mask = self._valid_mask
        mask = mask if mask is not None and values.shape[:-1] == mask.shape else None
        if is_activation:
            call = ActivationCall(module.forward, *(_select_valid_rows(t, mask) for t in (reorder_axes(x), values)))
        self._callback(LayerOutput(name, values, mask, call))

    def _record_padding(self, batch_first: bool, values: Any, keywords: dict[str, Any]) -> Any:
        """Save the padding mask, which also applies to later layers that preserve the first two axes."""
        lengths, mask = keywords.get("lengths"), keywords.get("mask")
        if isinstance(values, PackedSequence):
            values, lengths = pad_packed_sequence(values, batch_first)
        valid_mask = make_padded_layout(values, batch_first, lengths, mask).make_valid_mask(values.device)
        values = values if values.dim() == 3 else values.unsqueeze(0 if batch_first else 1)
        self._valid_mask = None if valid_mask is None else valid_mask.T
        self._time_first_shape = None if batch_first else values.shape[:2]
        return values


def _select_valid_rows(values: Tensor, valid_mask: Tensor | None) -> Tensor:
    return torch.atleast_2d(values).flatten(0, -2) if valid_mask is None else values[valid_mask]


def _can_be_activation(module: nn.Module) -> bool:
    """Accept an elementwise activation of torch or gatewise, and a user-defined module that has no `weight`."""
    package = type(module).__module__
    if package.startswith(("torch.", "gatewise.networks", "gatewise.estimators", "gatewise.deployment")):
        return package == activation.__name__ and not isinstance(module, _NON_ELEMENTWISE_TYPES)
    return not isinstance(module, _ATOMIC_TYPES) and not hasattr(module, "weight")
