"""The training loop, its configuration and objectives, and batched inference."""

from gatewise.exceptions import DivergenceError
from gatewise.networks.batching import Examples, Inputs
from gatewise.training.config import TrainingConfig
from gatewise.training.inference import run_inference
from gatewise.training.loop import Callback, EpochMetrics, train_network
from gatewise.training.objectives import SQUARED_ERROR, Objective, make_cross_entropy

__all__ = [
    "SQUARED_ERROR",
    "Callback",
    "DivergenceError",
    "EpochMetrics",
    "Examples",
    "Inputs",
    "Objective",
    "TrainingConfig",
    "make_cross_entropy",
    "run_inference",
    "train_network",
]
