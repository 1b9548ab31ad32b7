import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qsolve.hhl.readout import ALPHA, BETA, amplitudes, flip, mitigate


def frequencies_of(x):
    outcomes = np.zeros((2, 2, 2, len(x)))
    outcomes[:, 1, 0] = (BETA / np.sqrt(len(x)) + np.outer([1, -1], ALPHA * x)) ** 2 / 2
    return outcomes.ravel()


@given(st.lists(st.floats(-0.5, 0.5), min_size=4, max_size=4), st.sampled_from([None, 10**5]))
def test_both_readings_recover_signs_and_zeros(x, shots):
    np.testing.assert_allclose(amplitudes(frequencies_of(np.array(x)), 4, shots), x, atol=1e-7)


def test_depolarising_noise_only_shrinks_the_answer():
    x = np.array([0.7, -0.1, 0.0, 0.3])
    noisy = 0.3 * frequencies_of(x) + 0.7 / 32
    np.testing.assert_allclose(amplitudes(noisy, 4, 10**5), 0.3 * x, atol=1e-12)


def test_flips_by_hand_and_their_mitigation():
    flipped = flip(np.array([1.0, 0, 0, 0]), [0.1, 0.2])
    np.testing.assert_allclose(flipped, [0.72, 0.08, 0.18, 0.02])
    np.testing.assert_allclose(mitigate(flipped, [0.1, 0.2]), [1, 0, 0, 0], atol=1e-12)
