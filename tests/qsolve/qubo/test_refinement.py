import dimod
import neal
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from qsolve import Kernel
from qsolve.qubo import NoisySampler
from qsolve.qubo.dual import Dual
from qsolve.qubo.moves import NEIGHBOURS, moves
from tests.qsolve.qubo.cases import overlapping

unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class Still(dimod.IdentitySampler):
    """Answers every QUBO with its highest state of a few."""

    def sample(self, bqm, **options):
        samples = dimod.RandomSampler().sample(bqm, num_reads=50, seed=0)
        flipped = dimod.SampleSet.from_samples_bqm((1 - samples.record.sample, samples.variables), bqm)
        return dimod.concatenate([samples, flipped]).slice(-1, None)


@given(
    st.integers(2, 80),
    st.sampled_from([1, 2, 10]),
    st.sampled_from(["rbf", "linear", "poly"]),
    st.floats(-2, 1.5),
    st.integers(0, 999),
)
def test_the_gap_bounds_the_distance_from_libsvms_objective(rows, features, kernel, log_c, seed):
    case = overlapping(rows, features, seed, C=10**log_c, kernel=kernel, coef0=1, degree=2)
    gram, y = Kernel(kernel, 1 / features, 2, 1)(case.X), 2 * case.y - 1
    record, exact = case.fit().records_[0], case.exact()
    beta = np.zeros(rows)
    beta[exact.support_] = exact.dual_coef_[0]
    ours, theirs = (y @ b - b @ gram @ b / 2 for b in (record.alpha * y, beta))
    assert record.gap <= 1e-5 < min(record.gaps[:-1], default=1)
    assert ours >= theirs * (1 - record.gap - 1e-9)
    assert abs(record.alpha @ y) <= 1e-9 * record.alpha.sum()
    assert (record.alpha >= 0).all()
    assert (record.alpha <= case.svm["C"] * case.weights).all()


@pytest.mark.parametrize(("rows", "features", "C"), [(56, 2, 1000), (125, 2, 10), (56, 10, 1), (500, 10, 10)])
def test_the_local_annealer_reaches_libsvm(rows, features, C):
    case = overlapping(rows, features, C=C)
    assert case.agreement(case.fit()) >= 0.995


@pytest.mark.parametrize(("rows", "features"), [(150, 25), (56, 40)])
def test_a_linear_kernel_with_more_features_than_the_usual_neighbours_converges(rows, features):
    case = overlapping(rows, features, kernel="linear", C=0.3)
    model = case.fit()
    assert model.n_iter_ < 40 and case.agreement(model) >= 0.995


def test_neal_reaches_libsvm_and_random_samples_do_not():
    case = overlapping(56)
    model = case.fit(sampler=neal.SimulatedAnnealingSampler())
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        control = case.fit(sampler=dimod.RandomSampler(), max_rounds=model.n_iter_)
    assert case.agreement(model) >= 0.995
    assert case.agreement(control) <= 0.97


@unconverged
def test_samples_that_point_uphill_move_nothing():
    case = overlapping(8)
    early, late = (case.fit(sampler=Still(), max_rounds=rounds).records_[0] for rounds in (1, 5))
    np.testing.assert_array_equal(early.alpha, late.alpha)


@unconverged
@pytest.mark.parametrize("rows", [125, 500])
def test_working_sets_fit_the_capacity(rows):
    case = overlapping(rows, 10)
    model = case.fit(sampler=NoisySampler(106, noise=0), num_reads=5, num_sweeps=30)
    assert len(model.records_[0].energies) == model.n_iter_ * -(-(rows - 1) // 53)
    assert case.agreement(model) >= 0.995


@unconverged
def test_control_noise_costs_little():
    case = overlapping(56)
    assert case.agreement(case.fit(sampler=NoisySampler(noise=0.01))) >= 0.98


@given(st.integers(2, 40), st.integers(0, 999))
def test_moves_are_a_sparse_basis_of_the_changes_that_keep_the_sum(rows, seed):
    case = overlapping(rows, 2, seed)
    basis = moves(Kernel()(case.X) + np.diag(1e-3 / case.weights), NEIGHBOURS).toarray()
    np.testing.assert_allclose(basis.sum(axis=1), 0, atol=1e-10)
    assert np.linalg.matrix_rank(basis) == rows - 1
    assert np.count_nonzero(basis, axis=1).max() <= NEIGHBOURS + 1


def test_the_bias_is_equation_7_or_the_midpoint_where_that_is_undefined():
    dual = Dual(np.diag([1.0, 3.0]), np.array([1.0, -1.0]), np.array([0.25, 0.25]))
    assert dual.mean_bias(np.array([0.25, -0.25])) == pytest.approx((0.75 - 0.25) / 2)
    assert dual.mean_bias(np.array([0.25, -0.1])) == pytest.approx(-0.7)
