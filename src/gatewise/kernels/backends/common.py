"""Definitions that several back ends use."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

WEIGHT_NAMES = ("input_weights", "hidden_weights", "input_bias", "hidden_bias")
"""The weight operands of one direction, in order."""


def ceil_div(dividend: int, divisor: int) -> int:
    """Return ``dividend / divisor``, rounded up."""
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return value + -value % multiple


@contextmanager
def ignore_warning(pattern: str) -> Iterator[None]:
    """Ignore the warnings whose message starts with the regular expression `pattern`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", pattern)
        yield
