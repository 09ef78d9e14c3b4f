import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from gatewise.networks.features import ridge


def test_leave_one_out_errors_match_scikit_learn():
    random = np.random.default_rng(0)
    X, Y = random.normal(1, 1, (20, 30)), random.normal(size=(20, 3))
    expected = Y - cross_val_predict(Ridge(alpha=0.03 * X.var(axis=0).sum()), X, Y, cv=LeaveOneOut())
    errors = ridge.compute_leave_one_out_errors(torch.tensor(X).float(), torch.tensor(Y).float())
    assert_allclose(errors, expected, atol=1e-4)


@pytest.mark.parametrize("solver", ["dual", "primal"])
@pytest.mark.parametrize("samples", [10, 60])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_ridge_solvers_match_scikit_learn_with_leave_one_out_intercept(solver, samples, is_weighted):
    random = np.random.default_rng(0)
    X, Y = random.normal(1, 1, (samples, 30)), random.normal(size=(samples, 3))
    weights = random.gamma(2, size=samples) if is_weighted else np.ones(samples)
    mean_squared_norm = np.average(((X - np.average(X, axis=0, weights=weights)) ** 2).sum(axis=1), weights=weights)
    expected = Ridge(alpha=0.03 * mean_squared_norm).fit(X, Y, weights)
    errors = Y - cross_val_predict(expected, X, Y, cv=LeaveOneOut(), params={"sample_weight": weights})

    def load_chunks(size=7):
        return zip(*(torch.tensor(array, dtype=torch.float32).split(size) for array in (X, Y, weights)), strict=True)

    actual = (
        ridge.solve_dual(*next(load_chunks(samples))) if solver == "dual" else ridge.solve_primal(load_chunks, 30, 3)
    )
    assert_allclose(actual[0], expected.coef_.T, atol=1e-4)
    assert_allclose(
        actual[1], expected.intercept_ + is_weighted * np.average(errors, axis=0, weights=weights), atol=1e-4
    )
