"""Recording NIPUNA's beta during training."""

import pandas as pd
from torch import Tensor, nn


class BetaHistory:
    """A callback that records every tensor named `beta` in a model.

    Pass it as `callback` to the ``fit`` of a classifier or a regressor, or call it after each epoch of your own loop.
    After early stopping, the fitted model has the beta of its best epoch, not that of the last row.

    Examples:
        >>> from gatewise.nn import NIPUNA
        >>> history = BetaHistory()
        >>> history(nn.Sequential(nn.Linear(3, 8), NIPUNA(beta=0.5)))
        >>> history.table
           epoch layer  channel  beta
        0      1     1        0   0.5
    """

    def __init__(self) -> None:
        self._rows: list[tuple[int, str, int, float]] = []
        self._epoch = 0

    def __call__(self, module: nn.Module, record: object = None, /) -> None:
        """Record the current betas as the next epoch.

        Args:
            module: The model.
            record: The epoch's metrics, which ``fit`` passes to a callback. It is ignored.
        """
        self._epoch += 1
        for name, layer in module.named_modules():
            if isinstance(beta := getattr(layer, "beta", None), Tensor):
                channels = enumerate(beta.detach().flatten().tolist())
                self._rows += [(self._epoch, name or type(layer).__name__, *channel) for channel in channels]

    @property
    def table(self) -> pd.DataFrame:
        """The recorded values, with the columns `epoch` (from 1), `layer`, `channel` and `beta`."""
        return pd.DataFrame(self._rows, columns=["epoch", "layer", "channel", "beta"])
