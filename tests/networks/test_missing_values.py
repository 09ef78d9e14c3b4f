import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter1d

from gatewise.networks.missing_values import find_zero_sentinels, interpolate_missing

RANDOM = np.random.default_rng(0)
SMOOTH = 5 * gaussian_filter1d(RANDOM.normal(size=4000), 3)


@pytest.mark.parametrize("steps", [1, 2, 30])
def test_interpolate_missing_matches_numpy(steps):
    random = np.random.default_rng(steps)
    x = np.where(random.random((20, steps, 3)) < 0.6, np.nan, random.normal(size=(20, steps, 3)))
    actual = interpolate_missing(torch.tensor(x), torch.tensor(~np.isnan(x))).numpy()
    for original, interpolated in zip(
        *(array.transpose(0, 2, 1).reshape(-1, steps) for array in (x, actual)), strict=True
    ):
        observed = np.flatnonzero(~np.isnan(original))
        assert_allclose(
            interpolated, np.interp(np.arange(steps), observed, original[observed]) if len(observed) else 0, atol=1e-12
        )


@pytest.mark.parametrize("fraction", [0.02, 0.2, 0.5])
@pytest.mark.parametrize("offset", [0, 10])
def test_find_zero_sentinels_detects_scattered_zeros(fraction, offset):
    is_missing = np.random.default_rng(1).random(len(SMOOTH)) < fraction
    assert_allclose(find_zero_sentinels(np.c_[np.where(is_missing, 0, SMOOTH + offset), SMOOTH]), [0, np.nan])


REAL_ZEROS = {
    "a device at rest": SMOOTH.clip(min=0),
    "coarse rounding": (2 * SMOOTH).round(),
    "counts": RANDOM.poisson(np.exp(SMOOTH)),
    "a switch": RANDOM.random(4000) < 0.7,
    "rare events": np.where(RANDOM.random(4000) < 0.1, SMOOTH, 0),
    "rectified noise": RANDOM.normal(size=4000).clip(min=0),
    "nothing but zeros": np.zeros(4000),
    "one step": np.zeros(1),
}


@pytest.mark.parametrize("name", REAL_ZEROS)
def test_find_zero_sentinels_ignores_real_zeros(name):
    assert np.isnan(find_zero_sentinels(REAL_ZEROS[name].astype(np.float32)[:, None])).all()
