import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from qsolve import LeastSquaresSVC
from qsolve.least_squares import MAX_ROWS, bordered_system


@given(st.integers(0, 1000), st.floats(0.01, 1000))
def test_the_linear_kernel_gives_weighted_ridge_regression(seed, C):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(20, 3)), np.tile([-1, 1], 10), 10 ** rng.uniform(-1, 2, 20)
    svm = LeastSquaresSVC(C=C, kernel="linear").fit(X, y, weights)
    ridge = Ridge(alpha=1 / C).fit(X, y, weights)
    np.testing.assert_allclose(svm.decision_function(X), ridge.predict(X), atol=1e-6)


def test_the_system_by_hand():
    matrix, rhs = bordered_system(np.array([[1, 0.5], [0.5, 1]]), np.array([1, -1]), np.array([2, 4]))
    assert matrix.tolist() == [[0, 1, 1], [1, 1.5, 0.5], [1, 0.5, 1.25]]
    assert rhs.tolist() == [0, 1, -1]


def test_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="at most 10,000"):
        LeastSquaresSVC().fit(np.zeros((MAX_ROWS + 2, 1)), np.arange(MAX_ROWS + 2) % 2)


def test_an_indefinite_kernel_is_named():
    with pytest.raises(ValueError, match="not positive definite"):
        LeastSquaresSVC(kernel="poly", coef0=-5).fit(np.eye(4), [0, 0, 1, 1])


@parametrize_with_checks([LeastSquaresSVC()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
