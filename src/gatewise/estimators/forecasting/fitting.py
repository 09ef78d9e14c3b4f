"""Fitting one `ForecastNetwork`: the linear part first, then the recurrent network on its residuals."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from gatewise.data.calendars import Calendar
from gatewise.estimators.forecasting.network import ForecastNetwork
from gatewise.estimators.forecasting.residuals import MASKED_SQUARED_ERROR, Residuals
from gatewise.estimators.forecasting.seasons import choose_baseline_season
from gatewise.estimators.forecasting.selection import compute_mean_step, fit_linear, mask_target_spikes
from gatewise.estimators.forecasting.windows import FloatArray, IndexArray
from gatewise.estimators.network_builders import RecurrentNetworkBuilder
from gatewise.estimators.trainer import Trainer
from gatewise.networks import Network, build_network
from gatewise.training import EpochMetrics

MAX_AUTO_NETWORK_STEPS = 24
_AUTO_UPDATE_COUNT, _MAX_AUTO_EPOCHS = 500, 60


class ForecastFit(NamedTuple):
    """The result of `ForecastFitter.fit`."""

    module: ForecastNetwork
    baseline_seasons: list[int]
    """The seasonal naive period of each target."""
    history: list[EpochMetrics]
    origins: IndexArray
    """The origins of the network's training and validation windows."""
    correction_weights: FloatArray
    """Shape `(targets,)`."""


@dataclass(frozen=True)
class ForecastFitter:
    """The validated parameters of a `Forecaster`. A `lookback` or `season` of None is selected automatically."""

    horizon: int
    lookback: int | None
    season: int | None
    difference: bool
    network_builder: RecurrentNetworkBuilder
    trainer: Trainer

    def fit(self, values: FloatArray, columns: list[int], calendar: Calendar) -> ForecastFit:
        """Fit a new module that forecasts `columns` of the regular `(time, channels)` series `values`."""
        detect = self.season is None
        seasons = calendar.seasonal_periods if self.season is None else (self.season,)
        values = mask_target_spikes(values, columns)
        linear, baseline_seasons = [], []
        for target in values.T[columns]:
            linear.append(fit_linear(target, self.horizon, self.lookback, self.difference, seasons, detect))
            # A short lookback may hide the season from the model, but must not weaken the baseline.
            unrestricted = (
                fit_linear(target, 1, None, True, seasons, detect) if self.lookback and detect else linear[-1]
            )
            baseline_seasons.append(choose_baseline_season(target, unrestricted.spec.season, seasons))

        step_count = self.lookback or min(MAX_AUTO_NETWORK_STEPS, *(part.spec.lookback for part in linear))
        spec = self.network_builder.make_spec((step_count, 2 * values.shape[1]), self.horizon * len(columns))
        with torch.random.fork_rng(devices=[]):  # The initial network is replaced, and must not advance the generator.
            module = ForecastNetwork(spec, linear, columns)
        module.center.copy_(torch.tensor(np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(0), 1)))
        module.scale.copy_(torch.tensor([compute_mean_step(channel) for channel in values.T], dtype=torch.float64))
        module.floor.copy_(torch.tensor(np.where((values[:, columns] < 0).any(axis=0), -np.inf, 0)))
        residuals, trainer = Residuals.from_series(module, values), self.trainer
        if trainer.has_auto_epochs:
            batch_count = trainer.count_batches(len(residuals.training.targets))
            trainer = trainer.with_epochs(min(_MAX_AUTO_EPOCHS, math.ceil(_AUTO_UPDATE_COUNT / batch_count)))

        def build_scaled_network() -> Network:
            network = build_network(spec)
            network.scaling.fit(residuals.last_steps)
            return network

        network, history = trainer.fit_network(
            build_scaled_network, residuals.training, MASKED_SQUARED_ERROR, residuals.validation
        )
        correction_weights = residuals.estimate_correction_weight(network)
        module.network = network
        module.gain.copy_(torch.from_numpy(residuals.scale * correction_weights))
        return ForecastFit(module.eval(), baseline_seasons, history, residuals.origins, correction_weights)
