import numpy as np
import pytest

from gatewise.data.sparsity import mask_random_values


def test_mask_random_values_masks_fraction_and_keeps_other_values():
    X = np.random.default_rng(1).normal(size=(50, 100, 4))
    fifth, half = mask_random_values(X, 0.2), mask_random_values(X, 0.5)
    is_masked = np.isnan(fifth)
    assert [is_masked.mean(), np.isnan(half).mean()] == pytest.approx([0.2, 0.5], abs=0.01)
    assert is_masked.all(axis=2).mean() < 0.01
    assert np.array_equal(fifth[~is_masked], X[~is_masked])
    assert np.isnan(half[is_masked]).all()
    assert not np.isnan(X).any()
    assert not np.array_equal(np.isnan(mask_random_values(X, 0.2, seed=1)), is_masked)


@pytest.mark.parametrize("whole_samples", [False, True])
def test_mask_random_values_gives_list_the_mask_of_array(whole_samples):
    X = np.ones((200, 5, 2), np.uint8)
    array, samples = (mask_random_values(values, 0.3, whole_samples=whole_samples) for values in (X, list(X)))
    assert np.array_equal(array, samples, equal_nan=True)
    assert np.isnan(array).all(axis=(1, 2)).mean() == pytest.approx(0.3 * whole_samples, abs=0.07)


@pytest.mark.parametrize("fraction", [-0.1, 1, 20, np.nan])
def test_mask_random_values_rejects_fraction_out_of_range(fraction):
    with pytest.raises(ValueError, match="at least 0 and below 1"):
        mask_random_values(np.ones(3), fraction)
