import dimod
import neal
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qsolve import Kernel
from qsolve.qubo import anneal, encode
from tests.qsolve.qubo.cases import overlapping


def qubo(rows, seed=0, **encoding):
    case = overlapping(rows, seed=seed)
    upper = 7 * case.weights / case.weights.mean()
    return encode(Kernel(gamma=0.25)(case.X), 2 * case.y - 1, upper, **encoding)


@given(st.integers(1, 4), st.integers(1, 3), st.sampled_from([1, 2, 2.5, 10]), st.integers(0, 999))
def test_small_problems_reach_the_ground_state(rows, bits, base, seed):
    problem = qubo(rows, seed, bits=bits, base=base)
    samples = anneal(problem, num_reads=20, num_sweeps=50, seed=seed)
    np.testing.assert_allclose(samples.record.energy, problem.bqm.energies(samples), atol=1e-9)
    assert samples.first.energy == pytest.approx(dimod.ExactSolver().sample(problem.bqm).first.energy)


@pytest.mark.parametrize("penalty", [1, 5])
def test_nine_long_reads_in_ten_are_within_a_thousandth_of_the_best(penalty):
    problem = qubo(56, penalty=penalty)
    energies = anneal(problem, num_reads=30, seed=0).record.energy
    peer = neal.SimulatedAnnealingSampler().sample(problem.bqm, num_reads=10, seed=0)
    assert np.mean(energies <= 0.999 * min(energies.min(), peer.first.energy)) >= 0.9


def test_a_seed_fixes_the_samples_and_reads_start_apart():
    problem = qubo(30)
    first, again, other = (anneal(problem, 5, 1, seed).record.sample for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(np.vstack([first, other]), axis=0)) == 10


def test_rows_without_weight_or_curvature_are_handled():
    problem = encode(np.zeros((3, 3)), [1, -1, 1], [0, 2, 3], penalty=0)
    np.testing.assert_allclose(problem.decode(anneal(problem, 1, 20, seed=0)), [[0, 2, 3]])


def test_no_reads_is_an_error():
    with pytest.raises(ValueError, match="num_reads"):
        anneal(qubo(3), num_reads=0)
