"""The errors and warnings that gatewise raises.

A `GatewiseError` reports a cause that the caller can correct. Each one also subclasses a built-in exception, so
``except ValueError`` catches invalid input. Any other exception, except `OSError` and `MemoryError`, indicates a bug.
"""


class GatewiseError(Exception):
    """Base class of the errors that the caller can correct."""


class InputError(GatewiseError, ValueError):
    """Base class of the errors for an invalid argument, data set or file."""


class ParameterError(InputError):
    """An argument has an invalid value, or conflicts with another argument."""


class ParameterTypeError(GatewiseError, TypeError):
    """An argument has an invalid type."""


class DataError(InputError):
    """A data file or array is malformed, ambiguous, or incompatible with the model."""


class SizeLimitError(DataError):
    """The input exceeds a documented size limit."""


class ConstantInputError(DataError):
    """All training samples are identical."""


class MissingDataError(DataError):
    """A public data set is not on disk and cannot be downloaded."""


class ModelFileError(InputError):
    """A model cannot be saved, or a ``.gw`` file cannot be loaded."""


class ExportError(InputError):
    """A model cannot be exported."""


class DivergenceError(InputError):
    """Training produced an exploding loss, or a loss or weight that is not finite."""


class MissingDependencyError(GatewiseError, ImportError):
    """An optional dependency is not installed. The message names the extra that provides it."""


class NotFusableError(GatewiseError, RuntimeError):
    """A fused back end cannot run the call. The message states the reason."""


class GatewiseWarning(UserWarning):
    """Base class of the warnings that gatewise emits."""


class DataWarning(GatewiseWarning):
    """The data is usable, but a property of it may invalidate a result."""


class FallbackWarning(GatewiseWarning):
    """A call runs on a slower implementation, because the fast one does not support it."""
