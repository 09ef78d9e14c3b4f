"""Weighted ridge regression with an intercept, for thousands of features. The solvers overwrite their inputs.

With so many features the regression interpolates the training set, so sample weights hardly change the scores of new
samples. Unequal weights therefore also shift the intercept, until the weighted mean leave-one-out error is 0.

SciPy is used because torch has neither a symmetric rank-k update nor an in-place Cholesky factorization.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import torch
from scipy.linalg import blas, cho_solve, cholesky, lapack, solve_triangular
from threadpoolctl import ThreadpoolController
from torch import Tensor

# Fractions of the mean squared norm of a sample. Leave-one-out selection gave far too high a penalty on small sets.
# On large sets the penalty grows with the sample count, which keeps the system well conditioned in float32.
_PENALTY, _PENALTY_PER_SAMPLE = 0.03, 1e-5
# The lower bound of `1 - leverage`, which divides a training error to give the leave-one-out error.
_MIN_LEVERAGE_COMPLEMENT = 1e-4

_get_thread_controller = cache(ThreadpoolController)


def solve_dual(features: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Solve the regression through the Gram matrix of the samples.

    Args:
        features: Shape `(sample_count, feature_count)`.
        targets: Shape `(sample_count, target_count)`.
        weights: Shape `(sample_count,)`.

    Returns:
        The coefficients, shape `(feature_count, target_count)`, and the intercepts, shape `(target_count,)`.
    """
    total, sqrt_weights = float(weights.sum()), weights.sqrt()[:, None]
    mean, target_mean = weights @ features / total, weights @ targets / total
    features.sub_(mean).mul_(sqrt_weights)
    with _use_torch_thread_count():
        factor, penalty = _compute_cholesky(torch.from_numpy(blas.ssyrk(1, features.numpy().T, trans=1)), total)
        duals = _solve_cholesky(factor, (targets - target_mean) * sqrt_weights)
        if weights.min() < weights.max():
            inverse = torch.from_numpy(lapack.spotri(factor, overwrite_c=True)[0])
            complements = (penalty * inverse.diagonal() - weights / total).clamp(min=_MIN_LEVERAGE_COMPLEMENT)
            target_mean += complements.reciprocal() @ (penalty * duals * sqrt_weights) / total
    coefficients = features.T @ duals
    return coefficients, target_mean - mean @ coefficients


def solve_primal(
    load_chunks: Callable[[], Iterable[Sequence[Tensor]]], feature_count: int, target_count: int
) -> tuple[Tensor, Tensor]:
    """Solve the regression through the Gram matrix of the features, in memory independent of the sample count.

    Args:
        load_chunks: Yields the arguments of `solve_dual` for one chunk of samples at a time. Called once or twice.
        feature_count: The number of features.
        target_count: The number of targets.

    Returns:
        The same as `solve_dual`.
    """
    gram, moments = torch.zeros(feature_count, feature_count).T, torch.zeros(feature_count, target_count)
    sums, target_sums, weight_chunks = torch.zeros(feature_count), torch.zeros(target_count), []
    with _use_torch_thread_count():
        for features, targets, weights in load_chunks():
            moments += features.T @ (targets * weights[:, None])
            sums, target_sums = sums + weights @ features, target_sums + weights @ targets
            weight_chunks.append(weights)
            blas.ssyrk(1, features.mul_(weights.sqrt()[:, None]).numpy().T, beta=1, c=gram.numpy(), overwrite_c=True)
        total = float((all_weights := torch.cat(weight_chunks)).sum())
        mean, target_mean, shift = sums / total, target_sums / total, torch.zeros(target_count)
        factor, _ = _compute_cholesky(gram.addr_(sums, mean, alpha=-1), total)
        coefficients = _solve_cholesky(factor, moments - sums[:, None] * target_mean)
        for features, targets, weights in load_chunks() if all_weights.min() < all_weights.max() else ():
            errors = targets - target_mean - features.sub_(mean) @ coefficients
            whitened = torch.from_numpy(solve_triangular(factor, features.numpy().T, trans=1, check_finite=False))
            complements = 1 - weights * (1 / total + whitened.square().sum(dim=0))
            shift += weights / complements.clamp(min=_MIN_LEVERAGE_COMPLEMENT) @ errors / total
    return coefficients, target_mean + shift - mean @ coefficients


def compute_leave_one_out_errors(features: Tensor, targets: Tensor) -> Tensor:
    """Compute each sample's error under the unweighted fit to the other samples. Returns the shape of `targets`."""
    features = features.sub_(features.mean(dim=0))
    with _use_torch_thread_count():
        factor, penalty = _compute_cholesky(features @ features.T, len(features))
        inverse = _solve_cholesky(factor, torch.eye(len(features)))
    complements = (penalty * inverse.diagonal() - 1 / len(features)).clamp(min=_MIN_LEVERAGE_COMPLEMENT)
    return penalty * inverse @ (targets - targets.mean(dim=0)) / complements[:, None]


def _compute_cholesky(upper: Tensor, total_weight: float) -> tuple[Any, float]:
    """Add the ridge penalty to the diagonal of `upper`, and return its Cholesky factor and the penalty."""
    penalty = max(max(_PENALTY / total_weight, _PENALTY_PER_SAMPLE) * float(upper.trace()), 1e-6)
    upper.diagonal().add_(penalty)
    return cholesky(upper.numpy(), overwrite_a=True, check_finite=False), penalty


def _solve_cholesky(factor: Any, right_hand_side: Tensor) -> Tensor:
    return torch.from_numpy(cho_solve((factor, False), right_hand_side.numpy(), check_finite=False))


def _use_torch_thread_count() -> Any:
    return _get_thread_controller().limit(limits=torch.get_num_threads(), user_api="blas")
