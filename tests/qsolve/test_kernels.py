from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels

from qsolve.kernels import KERNELS, Kernel


def settings(gamma):
    return SimpleNamespace(kernel="rbf", gamma=gamma, degree=3, coef0=0.0)


@given(st.sampled_from(KERNELS), st.floats(0.01, 3), st.integers(1, 4), st.floats(0, 2), st.integers(0, 99))
def test_kernels_equal_scikit_learns(name, gamma, degree, coef0, seed):
    A, B = np.split(np.random.default_rng(seed).normal(size=(9, 3)), [4])
    expected = pairwise_kernels(A, B, name, filter_params=True, gamma=gamma, degree=degree, coef0=coef0)
    np.testing.assert_allclose(Kernel(name, gamma, degree, coef0)(A, B), expected, rtol=1e-9, atol=1e-12)


def test_rbf_is_exact_far_from_the_origin_and_on_small_integers():
    near = np.array([[0.0], [1.0]])
    np.testing.assert_allclose(Kernel()(near + 1e9), np.exp([[0, -1], [-1, 0]]))
    assert Kernel("linear")(np.array([[30_000]], dtype=np.int16))[0, 0] == 9e8


def test_scale_counts_a_weight_as_copies():
    X, copies = np.random.default_rng(0).normal(5, 2, size=(6, 2)), np.array([0, 1, 2, 3, 1, 4])
    expected = 1 / (2 * X.repeat(copies, axis=0).var())
    assert Kernel.of(settings("scale"), X, copies).gamma == pytest.approx(expected)
    assert Kernel.of(settings("auto"), X).gamma == 0.5
    assert Kernel.of(settings("scale"), np.ones((3, 2))).gamma == 1


@pytest.mark.parametrize("bad", [{"name": "sigmoid"}, {"gamma": 0}, {"gamma": "wide"}, {"degree": 1.5}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=str(*bad.values())):
        Kernel(**bad)
