"""Paired comparisons of activations: fits on leak-free folds, confidence intervals and a verdict."""

from gatewise.comparison.api import compare
from gatewise.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
