"""Patches that change how layers are planned."""

from contextlib import contextmanager
from unittest import mock

from gatewise.kernels.backends.fused import clear_plan_cache


@contextmanager
def patch_planner(module, **replacements):
    """Replace attributes of `module`, with an empty plan cache so that no plan crosses the context's boundary."""
    clear_plan_cache()
    try:
        with mock.patch.multiple(module, **replacements):
            yield
    finally:
        clear_plan_cache()
