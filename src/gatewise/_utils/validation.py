"""Argument checks shared by the layers, configs and estimators."""

from numbers import Integral, Real

from gatewise._utils.formatting import format_parameter
from gatewise.exceptions import ParameterError, ParameterTypeError


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Raise unless `value`, the argument called `name`, is an integer of at least `minimum`."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise ParameterTypeError(f"expected {format_parameter(name)} to be an integer, got {type(value).__name__}")
    if int(value) < minimum:
        raise ParameterError(f"expected {format_parameter(name)} to be at least {minimum}, got {value}")


def check_probability(name: str, value: object) -> None:
    """Raise unless `value`, the argument called `name`, is a real number in [0, 1]."""
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= float(value) <= 1:
        raise ParameterError(f"expected {format_parameter(name)} to be a probability from 0 to 1, got {value!r}")


def check_choice(name: str, value: object, *choices: object) -> None:
    """Raise unless `value`, the argument called `name`, is one of `choices`."""
    if value not in choices:
        raise ParameterError(f"{format_parameter(name)} must be {' or '.join(map(repr, choices))}, got {value!r}")
