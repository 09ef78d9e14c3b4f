"""The copy of the model, with its data, that a probe hooks and runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, mse_loss

from gatewise._utils.torch_internals import SCRIPT_MODULE_TYPES
from gatewise.exceptions import DataError, ParameterError
from gatewise.nn.copying import copy_model
from gatewise.study.probes.batches import ProbeBatch, iterate_batches
from gatewise.study.probes.estimator_inputs import unpack_estimator
from gatewise.training.devices import use_seed

LossFunction = Callable[[Any, Any], Tensor]


class ProbeContext:
    """A copy of a model in `module`, and its data. The original is unchanged even if a probe raises."""

    def __init__(self, model: Any, X: Any, y: Any, training: bool, keywords: Mapping[str, Any]) -> None:
        self._is_estimator, loss = not isinstance(model, nn.Module), None
        if self._is_estimator:
            model, X, y, loss = unpack_estimator(model, X, y, needs_y=torch.is_grad_enabled())
        model = _unwrap_compiled(model)
        if any(isinstance(module, SCRIPT_MODULE_TYPES) for module in model.modules()):
            raise ParameterError("A probe cannot hook a TorchScript module. Pass the original module.")
        self.module: nn.Module = copy_model(model, copy_parameter_hooks=False).train(training)
        if self._is_estimator and hasattr(self.module, "calibration"):
            # Calibration is fitted after training, and would rescale every gradient of the training loss.
            self.module.calibration = nn.Identity()
        for parameter in self.module.parameters():
            parameter.grad = None
            parameter.requires_grad_(parameter.is_floating_point())
        self._X, self._y, self._keywords, self._loss = X, y, keywords, loss or _compute_default_loss

    def iterate_outputs(self, pad: bool = False) -> Iterator[tuple[ProbeBatch, Any]]:
        """Yield each batch and the module's outputs for it. With `pad`, a batch may mix sample lengths."""
        for batch in iterate_batches(self.module, self._X, self._y, self._keywords, pad):
            batch = batch.copy_to(self.module, keep_dtype=self._is_estimator)
            yield batch, self.module(*batch.arguments, **batch.keywords)

    def iterate_losses(self, loss: LossFunction | None) -> Iterator[tuple[Tensor, int]]:
        """Yield the mean loss and the size of each batch."""
        for batch, outputs in self.iterate_outputs(pad=True):
            value = (loss or self._loss)(outputs, batch.y).mean()
            if not value.requires_grad:
                raise ParameterError("The loss does not depend on the model's weights, so it has no gradient")
            yield value, len(torch.atleast_1d(_get_first_output(outputs) if batch.y is None else batch.y))


@contextmanager
def open_probe_context(
    model: Any, X: Any, y: Any, training: bool, keywords: Mapping[str, Any], enable_grad: bool = False
) -> Iterator[ProbeContext]:
    """Yield a `ProbeContext`, with a fixed seed and gradient mode. The caller's are restored afterwards."""
    with torch.inference_mode(False), torch.set_grad_enabled(enable_grad), ExitStack() as stack:
        context = ProbeContext(model, X, y, training, keywords)
        device = next(context.module.parameters(), torch.empty(0)).device
        stack.enter_context(use_seed(0, device))
        if enable_grad and device.type == "cuda":  # cuDNN's recurrent layers have no backward pass in evaluation mode.
            stack.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False
        yield context


def _unwrap_compiled(model: nn.Module) -> nn.Module:
    """Return the module that `torch.compile` wrapped in `model`, or `model` itself if it is no such wrapper."""
    children, package = list(model.children()), type(model).__module__
    # These tests come first because `torch.compile` takes a second to import the compiler.
    if len(children) != 1 or not package.startswith("torch.") or package.startswith("torch.nn."):
        return model
    return children[0] if type(model) is type(torch.compile(nn.Identity(), backend="eager")) else model


def _get_first_output(outputs: Any) -> Tensor:
    if isinstance(outputs, Tensor):
        return outputs
    return _get_first_output(next(iter(outputs.values())) if isinstance(outputs, Mapping) else outputs[0])


def _compute_default_loss(outputs: Any, y: Tensor | None) -> Tensor:
    prediction = _get_first_output(outputs)
    if y is None:
        return prediction.square().mean()
    is_float = y.is_floating_point()
    if prediction.numel() == y.numel() and (is_float or 0 <= y.min() <= y.max() <= 1):
        loss = mse_loss if is_float else binary_cross_entropy_with_logits
        return loss(prediction, y.reshape(prediction.shape).to(prediction.dtype))
    if not is_float and prediction.shape[:-1] == y.shape and 0 <= y.min() <= y.max() < prediction.shape[-1]:
        return cross_entropy(prediction.flatten(0, -2), y.flatten().long())
    raise DataError(
        f"y of shape {tuple(y.shape)} contains neither class indices nor float targets for outputs of shape "
        f"{tuple(prediction.shape)}. Set loss= to a function of (outputs, y)."
    )
