"""The residuals of the linear part, which are the training targets of the recurrent network."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from gatewise.estimators.forecasting.nan_ops import fill_nan
from gatewise.estimators.forecasting.network import ForecastNetwork
from gatewise.estimators.forecasting.windows import FloatArray, IndexArray, find_origins, gather_future_changes
from gatewise.training import Examples, Objective, run_inference

_MIN_WINDOW_COUNT, _MAX_WINDOW_COUNT, _MAX_INPUT_VALUE_COUNT = 500, 4000, 2**24
_VALIDATION_FRACTION = 0.2
_MIN_SQUARED_T = 6.0  # Early stopping used the same validation rows, so the usual threshold of 4 would be too low.
_MIN_CORRECTION_WEIGHT = 0.05  # At this weight, an uninformative network increases the error by about 0.1%.

MASKED_SQUARED_ERROR = Objective(lambda outputs, targets: (fill_nan(targets, outputs) - outputs).square().mean(1))
"""The squared error, in which a NaN target contributes 0."""


@dataclass(frozen=True)
class Residuals:
    """The network inputs and the normalized residuals at each origin.

    Attributes:
        training: The earlier origins.
        validation: The latest origins.
        scale: The root mean square by which the residuals were divided, shape `(horizon, targets)`.
        last_steps: The last step of each training input, on which the network's scaling is fitted.
        origins: All the origins.
    """

    training: Examples
    validation: Examples
    scale: FloatArray
    last_steps: FloatArray
    origins: IndexArray

    @classmethod
    @torch.no_grad()
    def from_series(cls, module: ForecastNetwork, values: FloatArray) -> Self:
        """Compute the residuals of the linear part of `module` on `(time, channels)` values."""
        encoded = module.to_model_units(torch.tensor(values)).numpy()
        targets = encoded[:, module.target_columns]
        max_count = np.clip(
            _MAX_INPUT_VALUE_COUNT // np.prod(module.spec.input_shape), _MIN_WINDOW_COUNT, _MAX_WINDOW_COUNT
        )
        origins = find_origins(targets, first=max(spec.season for spec in module.linear_specs) - 1)[-max_count:]
        inputs = torch.cat(list(module.iterate_network_inputs(encoded, origins)))
        linear_changes = module.compute_linear_changes(encoded, origins, module.horizon)
        errors = torch.from_numpy(gather_future_changes(targets, origins, module.horizon)) - linear_changes
        scale = errors.square().nanmean(0).sqrt()
        scale = fill_nan(scale, scale.nan_to_num().amax(0))  # A lead without any observation gets the largest scale.
        errors = (errors / scale.clamp(min=1e-9)).flatten(1).float()
        start = len(origins) - max(1, round(_VALIDATION_FRACTION * len(origins)))
        # The leads of the last training origins would overlap those of the first validation origins.
        stop = max(start - module.horizon + 1, (start + 1) // 2)
        training, validation = Examples(inputs[:stop], errors[:stop]), Examples(inputs[start:], errors[start:])
        return cls(training, validation, scale.numpy(), inputs[:stop, -1].numpy(), origins)

    def estimate_correction_weight(self, network: torch.nn.Module) -> FloatArray:
        """Regress the validation residuals on the output of `network`.

        Returns:
            The slope for each target, shape `(targets,)`, shrunk by its significance and clipped to [0.05, 1].
        """
        errors = self.validation.targets.double().numpy().reshape(-1, *self.scale.shape)
        outputs = run_inference(network, self.validation.inputs).double().numpy().reshape(errors.shape)
        outputs, errors = outputs * ~np.isnan(errors), np.nan_to_num(errors)
        cross_product = (outputs * errors).sum((0, 1))
        slope = cross_product / ((outputs * outputs).sum((0, 1)) + 1e-12)
        r_squared = np.minimum(slope * cross_product / ((errors * errors).sum((0, 1)) + 1e-12), 1 - 1e-9)
        squared_t = max(len(errors) / len(self.scale) - 2, 0) * r_squared / (1 - r_squared)
        shrinkage = 1 - _MIN_SQUARED_T / np.maximum(squared_t, _MIN_SQUARED_T)
        weight: FloatArray = np.clip(slope * shrinkage, _MIN_CORRECTION_WEIGHT, 1)
        return weight
