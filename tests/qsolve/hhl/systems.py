import numpy as np
from scipy.stats import ortho_group


def random_system(size, seed, definite=False, condition=20):
    rng = np.random.default_rng(seed)
    values = condition ** rng.random(size) * (1 if definite else rng.choice([-1, 1], size))
    basis = ortho_group.rvs(size, random_state=rng) if size > 1 else np.eye(1)
    return basis * values @ basis.T, rng.normal(size=size)


def fidelity(a, b):
    return abs(np.vdot(a, b)) ** 2 / (np.vdot(a, a) * np.vdot(b, b)).real


def relative_error(x, A, b):
    exact = np.linalg.solve(A, b)
    return np.linalg.norm(x - exact) / np.linalg.norm(exact)
