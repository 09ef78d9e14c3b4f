"""The interface that every back end implements."""

from collections.abc import Callable
from typing import Protocol

from gatewise.kernels.backends.call import LayerCall, LayerResult

LayerRunner = Callable[[LayerCall], LayerResult]


class Backend(Protocol):
    """An implementation of a recurrent layer. `dispatch.select_backend` chooses one for each call.

    Attributes:
        name: The name that `explain_backend` reports.
    """

    name: str

    def find_unsupported_reason(self, call: LayerCall) -> str | None:
        """Return why this back end cannot run `call`, or None. This check does not run the activations."""

    def make_runner(self, call: LayerCall) -> LayerRunner:
        """Return a function that runs `call`, or a copy of it in another dtype, with autograd support.

        Raises:
            NotFusableError: If the back end generates code, and cannot trace an activation.
        """
