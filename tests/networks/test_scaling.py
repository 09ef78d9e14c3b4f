import numpy as np
import pytest
import torch
from sklearn.preprocessing import StandardScaler

from gatewise.networks import Standardize


def fit_and_standardize(training, values):
    training, values = np.asarray(training, np.float32), np.asarray(values, np.float32)
    return Standardize(training.shape[1]).fit(training)(torch.from_numpy(values)).numpy()


@pytest.mark.parametrize("steps", [10, 200_001])
def test_standardize_matches_scikit_learn_and_zeroes_missing_values(steps):
    rng = np.random.default_rng(0)
    frames = rng.normal([0, 1000, -5e-20, 1e30], [1, 10, 1e-20, 1e30], (steps, 4)).astype(np.float32)
    frames[rng.random(frames.shape) < 0.2] = np.nan
    # scikit-learn treats a tiny variance as zero, so that channel is rescaled for it.
    expected = StandardScaler().fit_transform(frames * np.array([1, 1, 1e20, 1]))
    np.testing.assert_allclose(fit_and_standardize(frames, frames), np.nan_to_num(expected), atol=1e-4)


@pytest.mark.parametrize("constant", [0.0, 0.1, 1e9 + 1, np.nan])
def test_standardize_zeroes_constant_or_empty_channel(constant):
    assert fit_and_standardize(np.full((1001, 1), constant), [[constant], [7.0], [-3e38]]).tolist() == [[0], [0], [0]]


def test_standardize_clamps_huge_values():
    assert fit_and_standardize([[-1e-3], [1e-3]], [[3e38], [-3e38]]).tolist() == [[1e6], [-1e6]]


@pytest.mark.parametrize("code", [1e6, -9999, 3e38])
def test_standardize_drops_few_outliers(code):
    frames = np.random.default_rng(0).normal(5, 2, (1000, 2)).astype(np.float32)
    frames[[3, 500], 0] = np.nan
    expected = Standardize(2).fit(frames)
    frames[[3, 500], 0] = code
    torch.testing.assert_close(Standardize(2).fit(frames, max_outlier_count=2).state_dict(), expected.state_dict())


@pytest.mark.parametrize(("noise", "spikes"), [(0, 1), (0.01, 3)])
def test_standardize_keeps_spikes_that_are_frequent_or_the_only_signal(noise, spikes):
    frames = np.random.default_rng(0).normal(0, noise, (1000, 1)).astype(np.float32)
    frames[:spikes] = 100
    assert Standardize(1).fit(frames, max_outlier_count=2).gain.item() == pytest.approx(1 / frames.std())
