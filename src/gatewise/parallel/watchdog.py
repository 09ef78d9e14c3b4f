"""Exits a worker process when its parent dies. It imports no heavy library, so a worker can start it at once."""

import os
import threading
import time
from collections.abc import Callable

_POLL_SECONDS = 0.2


def initialize_worker(
    parent_pid: int, initializer: Callable[..., object] | None, arguments: tuple[object, ...]
) -> None:
    """Start a thread that exits this process once `parent_pid` is not its parent, then call `initializer`, if any.

    The parent passes its pid, because it may die before the worker calls this function.
    """

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    if os.name == "posix":  # On Windows, `getppid` may return a launcher's pid, and is unchanged when the parent dies.
        threading.Thread(target=watch_parent, daemon=True).start()
    if initializer is not None:
        initializer(*arguments)
