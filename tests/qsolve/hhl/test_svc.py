import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from qsolve import HHLSVC, LeastSquaresSVC
from qsolve.hhl import ClassMeansSVC


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_many_weighted_classes_match_the_exact_solution(kernel):
    X, y = load_wine(return_X_y=True)
    X, weights = scale(X), 10 ** np.random.default_rng(0).uniform(-2, 1, len(y[::8]))
    options = {"kernel": kernel, "coef0": 1, "class_weight": "balanced", "random_state": 0}
    ours, exact = (kind(**options).fit(X[::8], y[::8], weights) for kind in (HHLSVC, LeastSquaresSVC))
    np.testing.assert_allclose(ours.machine_.pair_decisions(X), exact.machine_.pair_decisions(X), atol=2e-3)
    assert ours.n_iter_ == max(record.rounds for record in ours.records_)


def test_copies_are_merged_but_not_across_classes():
    X, y = np.array([[0.0], [0], [0], [1], [1], [2]]), [0, 0, 1, 1, 1, 0]
    ours, exact = HHLSVC(random_state=0).fit(X, y), LeastSquaresSVC().fit(X, y)
    assert len(ours.records_[0].x) == 5
    np.testing.assert_allclose(ours.decision_function(X), exact.decision_function(X), atol=1e-3)


def test_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="at most 255"):
        HHLSVC().fit(*load_breast_cancer(return_X_y=True))


@pytest.mark.parametrize(("pair", "accuracy"), [([5, 9], 0.83), ([9, 26], 0.795), ([5, 6], 0.885)])
def test_class_means_give_the_published_accuracies(pair, accuracy):
    X, y = load_breast_cancer(return_X_y=True)
    svm = ClassMeansSVC(kernel="linear", shots=None).fit(X[:369, pair], y[:369])
    assert svm.score(X[369:, pair], y[369:]) == accuracy
    assert svm.machine_.intercepts == [0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([HHLSVC(clock_qubits=3, max_rounds=3)])  # a small clock keeps 200 rows quick
def test_scikit_learn_checks(estimator, check):
    check(estimator)
