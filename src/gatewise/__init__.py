"""GRUs and LSTMs with any activation, on fused kernels that are faster than torch's native layers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gatewise import functional, nn, plots
    from gatewise.comparison import compare
    from gatewise.data import read
    from gatewise.estimators import ImageClassifier, SequenceClassifier, SequenceRegressor
    from gatewise.estimators.forecasting import Forecaster
    from gatewise.estimators.loading import load
    from gatewise.nn.activations import register_activation
    from gatewise.nn.conversion import convert

__version__ = "0.5.0"

__all__ = [
    "Forecaster",
    "ImageClassifier",
    "SequenceClassifier",
    "SequenceRegressor",
    "compare",
    "convert",
    "functional",
    "load",
    "nn",
    "plots",
    "read",
    "register_activation",
]

# Names are imported on first use, so that the layers need no scikit-learn and `gatewise --help` needs no torch.
_SUBMODULES = {"functional", "nn", "plots"}
_DEFINING_MODULES = {
    "Forecaster": "estimators.forecasting",
    "ImageClassifier": "estimators.image",
    "SequenceClassifier": "estimators.classifier",
    "SequenceRegressor": "estimators.regressor",
    "compare": "comparison",
    "convert": "nn.conversion",
    "load": "estimators.loading",
    "read": "data",
    "register_activation": "nn.activations",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name in _DEFINING_MODULES:
        return getattr(import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
