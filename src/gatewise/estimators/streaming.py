"""The result of an estimator's `stream` method."""

from typing import Any

from gatewise.deployment.streaming import SlidingWindowPredictor


class Stream(SlidingWindowPredictor):
    """Predicts from the last `window` steps that it has received. Create one with `model.stream()`.

    A stream stores one window, and each update runs the network over it once, so a chunk costs as much as a frame. It
    receives no timestamps, so send raw frames at the training rate, `model.schema_.rate`.

    Args:
        model: A fitted estimator of sequences or of a time series. Refitting it does not change the stream.
        window: The window length in steps. None is the training length, which `pooling="flatten"` requires.

    Attributes:
        window: The window length in steps.

    Examples:
        >>> import gatewise as gw
        >>> model = gw.SequenceClassifier(random_state=0).fit([[0, 1, 2, 3], [3, 2, 1, 0]], ["up", "down"])
        >>> stream = model.stream()
        >>> stream.update([3, 2, 1]).shape, stream.ready
        ((2,), False)
        >>> probabilities = stream.update(0)
        >>> stream.ready, str(stream.label())
        (True, 'down')
    """

    def __init__(self, model: Any, window: int | None = None) -> None:
        super().__init__(model.to_fitted_model(), window)
