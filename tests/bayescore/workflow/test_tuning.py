import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

from bayescore.workflow import tuning
from qsolve.least_squares import LeastSquaresSVC

SVM = {"kernel": "rbf", "C": "cv", "gamma": "cv", "degree": 3, "coef0": 1.0}


def checkerboard(rows, seed=0):
    X = np.random.default_rng(seed).uniform(-2, 2, (rows, 2))
    return X, np.floor(X).sum(axis=1).astype(int) % 2


@pytest.mark.parametrize(("loss", "exact"), [("hinge", SVC), ("squared", LeastSquaresSVC)])
def test_a_settings_score_is_that_of_the_exact_solver_on_the_same_folds(loss, exact):
    X, y = make_blobs(240, centers=3, cluster_std=4.0, random_state=0)
    _, account = tuning.tune(X, y, SVM, loss, seed=0)
    setting = account["grid"][9]
    machine = exact(C=setting["C"], gamma=setting["gamma"])
    right = [
        machine.fit(X[fit], y[fit]).predict(X[held]) == y[held] for fit, held in tuning._folds(y, 1000, 0)
    ]
    assert setting["accuracy"] == pytest.approx(np.concatenate(right).mean(), abs=0.005)


def test_a_fine_pattern_gets_a_sharp_kernel_and_an_easy_one_the_smoothest():
    X, y = checkerboard(600)
    sharp, _ = tuning.tune(X, y, SVM, "hinge", seed=0)
    assert SVC(**sharp).fit(X, y).score(*checkerboard(500, seed=1)) > 0.9
    X, y = make_blobs(200, centers=[[-5, 0], [5, 0]], random_state=0)
    smooth, account = tuning.tune(X, y, SVM, "hinge", seed=0)
    assert (smooth["gamma"], smooth["C"]) == min((entry["gamma"], entry["C"]) for entry in account["grid"])


def test_the_sample_is_bounded_and_threads_change_nothing():
    X, y = checkerboard(20_000)
    options = SVM | {"C": 1}
    assert (one := tuning.tune(X, y, options, "hinge", seed=3)) == tuning.tune(
        X, y, options, "hinge", 3, threads=2
    )
    assert one[1]["rows"] < 2500


def test_given_values_are_kept_and_scale_is_resolved_on_all_rows():
    X, y = checkerboard(50)
    chosen, account = tuning.tune(X, y, SVM | {"C": 3, "gamma": "scale"}, "hinge", seed=0)
    assert (chosen["C"], chosen["gamma"], account) == (3.0, pytest.approx(1 / (2 * X.var())), None)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
@pytest.mark.parametrize("y", [[0, 1], [0, 0, 0, 0, 1], [0, 0, 0, 1, 1, 1, 2]])
def test_classes_of_one_row_are_no_obstacle(loss, y):
    chosen, _ = tuning.tune(np.arange(len(y), dtype=float)[:, None], np.array(y), SVM, loss, seed=0)
    assert chosen["C"] > 0 and chosen["gamma"] > 0


@given(st.lists(st.integers(1, 300), min_size=2, max_size=6), st.integers(0, 99))
def test_a_prefix_of_the_order_keeps_every_class_in_proportion(counts, seed):
    y = np.repeat(np.arange(len(counts)), counts)
    order = tuning.stratified_order(y, seed)
    assert sorted(order) == list(range(len(y)))
    half = np.bincount(y[order[: max(len(y) // 2, len(counts))]], minlength=len(counts))
    assert half.min() >= 1
    assert np.abs(half - np.array(counts) / 2).max() <= 3 * len(counts)
