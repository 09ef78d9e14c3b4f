"""Evaluates code that Dynamo cannot trace. Importing this module imports Dynamo, so eager code must not."""

from collections.abc import Callable
from typing import Any

import torch


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def call_at_compile_time(function: Callable[..., Any], *args: Any) -> Any:
    """Call the plain Python `function` while Dynamo traces the caller, and treat its result as a constant."""
    return function(*args)
