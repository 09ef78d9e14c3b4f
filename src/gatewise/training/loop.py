"""The training loop."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gatewise._utils.formatting import format_parameter
from gatewise.exceptions import DivergenceError
from gatewise.networks.base import Network
from gatewise.networks.batching import BatchLoader, Examples, get_device
from gatewise.training.config import TrainingConfig
from gatewise.training.objectives import Objective
from gatewise.training.optimizer import FusedOptimizer

EpochMetrics = dict[str, float]
"""The epoch number from 1 ("epoch"), the mean loss per sample ("loss"), and validation metrics ("val_loss", ...)."""
Callback = Callable[[nn.Module, EpochMetrics], object]
"""Called after each epoch, with the network in evaluation mode."""

# Training has diverged if the final loss exceeds the initial loss by this factor, even if every value is finite.
_MAX_LOSS_FACTOR = 10


def train_network(
    network: Network,
    examples: Examples,
    objective: Objective,
    config: TrainingConfig,
    generator: np.random.Generator,
    validation: Examples | None = None,
    callbacks: Sequence[Callback] = (),
) -> list[EpochMetrics]:
    """Train a network in place, on its device, and leave it in evaluation mode.

    Args:
        network: The initial network.
        examples: The training set.
        objective: The loss and the validation metrics.
        config: The optimizer, the schedule and the number of epochs.
        generator: Shuffles the samples in each epoch.
        validation: The validation set. If `config.patience` is also set, training stops when `objective.monitor`
            has not improved for that many epochs, and restores the weights of the best epoch.
        callbacks: The functions to call after each epoch.

    Returns:
        The metrics of each epoch.

    Raises:
        DivergenceError: If the final loss exceeds 10 times the initial one, or a metric or weight is not finite.
    """
    trainer, device = _Trainer(network, examples, objective, config), get_device(network)
    validation_loader = None if validation is None else BatchLoader(validation.inputs, device)
    history: list[EpochMetrics] = []
    best_metrics, best_state = None, {}
    for epoch in range(1, config.epochs + 1):
        metrics: EpochMetrics = {"epoch": epoch, "loss": trainer.run_epoch(generator)}
        if validation is not None and validation_loader is not None:
            metrics |= _compute_validation_metrics(validation_loader.compute_outputs(network), validation, objective)
        if not all(map(math.isfinite, metrics.values())):
            raise _make_divergence_error(epoch, config)
        history.append(metrics)
        # Random numbers that a callback draws must not change the later dropout masks.
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            for callback in callbacks:
                callback(network, dict(metrics))
        if validation is not None and config.patience is not None:
            if best_metrics is None or objective.is_improvement(metrics, best_metrics):
                best_metrics = metrics
                best_state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
            elif epoch - best_metrics["epoch"] >= config.patience:
                break
    if best_metrics is not None:
        network.load_state_dict(best_state)
    if trainer.has_diverged((best_metrics or history[-1])["loss"]):
        raise _make_divergence_error(len(history), config)
    return history


class _Trainer:
    """Runs the optimization steps. It does not synchronize with the device until an epoch ends."""

    def __init__(self, network: Network, examples: Examples, objective: Objective, config: TrainingConfig) -> None:
        self.network, self.loss, self.config, self.device = network, objective.loss, config, get_device(network)
        inputs, targets, weights = examples
        prepared = network.prepare_training_inputs(inputs)
        self.loader, self.raw_inputs = BatchLoader(prepared, self.device), None if prepared is inputs else inputs
        self.targets = targets.to(self.device)
        self.weights = None if weights is None else (weights / weights.mean()).float().to(self.device)
        self.optimizer = FusedOptimizer(network.parameters(), config)
        self.step_index, self.initial_loss = 0, math.nan

    def run_epoch(self, generator: np.random.Generator) -> float:
        order = generator.permutation(self.loader.sample_count)
        device_order = torch.from_numpy(order).to(self.device)
        # The batches have nearly equal sizes, since a small last batch would take a full step on a noisy gradient.
        batch_count = math.ceil(len(order) / self.config.batch_size)
        batches, targets = np.array_split(order, batch_count), self.targets[device_order].tensor_split(batch_count)
        weights = [None] * batch_count if self.weights is None else self.weights[device_order].tensor_split(batch_count)
        losses = []
        self.network.train()
        for batch in zip(batches, targets, weights, strict=True):
            losses.append(self._accumulate_gradients(*batch))
            self.optimizer.step(self.config.compute_learning_rate(self.step_index, self.config.epochs * batch_count))
            self.step_index += 1
        self.network.eval()
        values = torch.stack(losses).tolist()
        if self.step_index == batch_count:
            self.initial_loss = values[0]
        return sum(value * len(indices) for value, indices in zip(values, batches, strict=True)) / len(order)

    def _accumulate_gradients(self, indices: NDArray[np.int64], targets: Tensor, weights: Tensor | None) -> Tensor:
        """Backpropagate the batch's mean loss, one part of similar lengths at a time, and return that loss."""
        parts, losses = self.loader.partition_batch(indices), []
        for part in parts:
            if len(parts) == 1:
                loss = self._compute_loss(indices, targets, weights)
            else:
                loss = self._compute_loss(indices[part], targets[part], None if weights is None else weights[part])
                loss = loss * (len(part) / len(indices))
            loss.backward()
            losses.append(loss.detach())
        return sum(losses[1:], losses[0])

    def _compute_loss(self, indices: NDArray[np.int64], targets: Tensor, weights: Tensor | None) -> Tensor:
        outputs, targets, weights = self.network.run_training_batch(*self.loader.load_batch(indices), targets, weights)
        losses = self.loss(outputs, targets)
        return (losses if weights is None else losses * weights).mean()

    @torch.no_grad()
    def has_diverged(self, final_loss: float) -> bool:
        """Check `final_loss`, and the weights and outputs after the last update, which no loss reflects."""
        loader = self.loader if self.raw_inputs is None else BatchLoader(self.raw_inputs, self.device)
        indices = np.arange(min(loader.sample_count, self.config.batch_size))
        outputs = self.network(*loader.load_batch(indices[loader.partition_batch(indices)[-1]]))
        is_finite = all(tensor.isfinite().all() for tensor in (outputs, *self.network.parameters()))
        return not (is_finite and final_loss <= _MAX_LOSS_FACTOR * max(self.initial_loss, 1))


def _compute_validation_metrics(outputs: Tensor, validation: Examples, objective: Objective) -> EpochMetrics:
    targets, weights = validation.targets.cpu(), validation.weights
    losses = objective.loss(outputs, targets).double()
    metrics = {"loss": losses.mean() if weights is None else (losses * weights).sum() / weights.sum()}
    metrics |= {name: metric(outputs, targets) for name, metric in objective.metrics.items()}
    return {f"val_{name}": float(value) for name, value in metrics.items()}


def _make_divergence_error(epoch: int, config: TrainingConfig) -> DivergenceError:
    return DivergenceError(
        f"training diverged in epoch {epoch}: the loss has exploded, or a weight is no longer finite. Try a "
        f"{format_parameter('learning_rate')} below {config.learning_rate:g}, or bounded gate and candidate "
        "activations, such as sigmoid and tanh"
    )
