"""Seeded construction and training of a network with an estimator's training parameters."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from sklearn.utils.validation import check_random_state

from gatewise.estimators.defaults import compute_default_epochs
from gatewise.networks import Network
from gatewise.training import Callback, EpochMetrics, Examples, Objective, TrainingConfig, train_network
from gatewise.training.devices import use_seed


@dataclass(frozen=True)
class Trainer:
    """Trains the networks of one fit.

    Attributes:
        config: The optimizer and schedule.
        has_auto_epochs: Whether to derive the number of epochs from the data, instead of using `config.epochs`.
        device: The training device.
        verbose: Whether to show a progress bar.
        random_state: The source of the seeds.
    """

    config: TrainingConfig
    has_auto_epochs: bool
    device: torch.device
    verbose: bool
    random_state: int | np.random.RandomState | None

    def with_epochs(self, epoch_count: int) -> Self:
        """Return a copy that trains for `epoch_count` epochs."""
        return replace(self, config=replace(self.config, epochs=epoch_count), has_auto_epochs=False)

    def count_batches(self, sample_count: int) -> int:
        """Count the updates in one epoch."""
        return math.ceil(sample_count / self.config.batch_size)

    def draw_seed(self) -> int:
        """Draw a seed. An integer `random_state` gives the same one on every call."""
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def fit_network(
        self,
        build_network: Callable[[], Network],
        examples: Examples,
        objective: Objective,
        validation: Examples | None = None,
        *,
        callback: Callback | None = None,
        seed: int | None = None,
        title: str = "Training",
    ) -> tuple[Network, list[EpochMetrics]]:
        """Build a network and train it.

        Args:
            build_network: Returns the initial network. It runs with torch's generator seeded.
            examples: The training set.
            objective: The loss and the validation metrics.
            validation: The validation set, if any.
            callback: Called after each epoch.
            seed: Replaces the result of `draw_seed`.
            title: The label of the progress bar.

        Returns:
            The trained network, on the CPU, and the metrics of each epoch.
        """
        config, seed = self.config, self.draw_seed() if seed is None else seed
        # Leaving inference mode also enables gradients, in case the caller has disabled them.
        with use_seed(seed, self.device), torch.inference_mode(False), ExitStack() as stack:
            # Weights are initialized on the CPU, so that a seed gives the same weights for every device.
            network = build_network().to(self.device)
            if self.has_auto_epochs:
                batch_count = self.count_batches(len(examples.inputs))
                config = replace(config, epochs=compute_default_epochs(batch_count, network.has_fitted_features))
            callbacks = [] if callback is None else [callback]
            if self.verbose:
                from gatewise.training.progress import show_progress

                callbacks.insert(0, stack.enter_context(show_progress(config.epochs, title)))
            # Shuffling has a separate generator, so that the batch order is the same for every network.
            generator = np.random.default_rng(seed)
            history = train_network(network, examples, objective, config, generator, validation, callbacks)
            return network.cpu(), history
