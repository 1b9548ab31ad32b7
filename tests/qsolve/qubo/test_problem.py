from itertools import product

import dimod
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qsolve import Kernel
from qsolve.qubo import Problem, encode


def instance(rows, seed):
    rng = np.random.default_rng(seed)
    return rng, Kernel()(rng.normal(size=(rows, 2))), rng.choice([-1, 1], rows)


@given(st.integers(1, 7), st.integers(1, 4), st.floats(1, 10), st.floats(0, 5), st.integers(0, 999))
def test_energies_equal_the_formulas(rows, bits, base, penalty, seed):
    rng, K, y = instance(rows, seed)
    upper = 10 ** rng.uniform(-1, 2, rows)
    problem = encode(K, y, upper, bits, base, penalty)
    z = rng.integers(2, size=(5, rows * bits))
    alphas = upper * sum(base**k * z[:, k::bits] for k in range(bits)) / sum(base**k for k in range(bits))
    expected = [(a * y) @ K @ (a * y) / 2 + penalty * (a @ y) ** 2 / 2 - a.sum() for a in alphas]
    samples = dimod.SampleSet.from_samples_bqm(z, problem.bqm)
    np.testing.assert_allclose(samples.record.energy, expected, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(problem.decode(samples), alphas, rtol=1e-12)


def test_the_papers_setting_gives_its_equation_12():
    rng, K, y = instance(5, 0)
    Q = np.zeros((15, 15))
    for i, j, k, n in product(range(5), range(5), range(3), range(3)):
        Q[3 * i + k, 3 * j + n] = (
            2 ** (k + n) * y[i] * y[j] * (K[i, j] + 1.5) / 2 - (i == j) * (k == n) * 2**k
        )
    z = rng.integers(2, size=(50, 15))
    energies = encode(K, y, np.full(5, 7), penalty=1.5).bqm.energies(z)
    np.testing.assert_allclose(energies, np.einsum("ri,ij,rj->r", z, Q, z))


def test_a_window_keeps_its_offset():
    rng, K, _ = instance(3, 1)
    problem = Problem(K, rng.normal(size=3), np.array([-1, 2, 0.5]), np.array([1, 3, 0.5]), bits=2)
    samples = dimod.ExactSolver().sample(problem.bqm)
    np.testing.assert_allclose(problem.energy(problem.decode(samples)), samples.record.energy)


def test_decoding_goes_by_label_and_takes_spins():
    problem = encode(np.eye(2), [1, -1], [3, 6], bits=2)
    samples = dimod.SampleSet.from_samples(([[1, -1, -1, 1]], [3, 2, 1, 0]), "SPIN", 0, sort_labels=False)
    np.testing.assert_allclose(problem.decode(samples), [[1, 4]])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"K": np.eye(3)}, "m×m"),
        ({"K": np.full((2, 2), np.nan)}, "finite"),
        ({"y": [0, 1]}, "only −1"),
        ({"upper": [1, -1]}, "negative"),
        ({"bits": 0}, "bits"),
        ({"bits": 2.5}, "bits"),
        ({"base": 0}, "base"),
        ({"penalty": -1}, "penalty"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        encode(**{"K": np.eye(2), "y": [1, -1], "upper": [1, 1]} | change)
