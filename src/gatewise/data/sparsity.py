"""Random masking of values, for the sparsity experiments of the SST paper."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise.exceptions import ParameterError


def mask_random_values(X: Any, fraction: float, seed: int = 0, *, whole_samples: bool = False) -> Any:
    """Replace random values with NaN, which every estimator sets to 0 after scaling.

    Args:
        X: An array whose first axis is the samples, or a list of arrays.
        fraction: The probability that a value is masked, in [0, 1).
        seed: Seeds the mask. With one seed, the mask of a larger `fraction` contains that of a smaller one.
        whole_samples: Whether to mask whole samples and not single values, the paper's other interpretation.

    Returns:
        A floating-point copy of `X`.

    Examples:
        >>> mask_random_values(np.arange(6).reshape(2, 3), 0.3)
        array([[ 0., nan, nan],
               [nan,  4.,  5.]])
    """
    if not 0 <= fraction < 1:
        raise ParameterError(f"the fraction of values to mask must be at least 0 and below 1, got {fraction}")
    generator = np.random.default_rng(seed)

    def mask_array(values: NDArray[Any], mask_shape: tuple[int, ...]) -> NDArray[Any]:
        floats = values.astype(np.result_type(values, np.float32))
        floats[generator.random(mask_shape) < fraction] = np.nan
        return floats

    if isinstance(X, np.ndarray):
        return mask_array(X, X.shape[:1] if whole_samples else X.shape)
    return [mask_array(sample, () if whole_samples else sample.shape) for sample in map(np.asarray, X)]
