"""Classical simulated annealing that moves whole variables, two at a time, instead of bits.

Flipping one bit of an SVM's QUBO upsets Σαy, so the penalty walls in every state. Here each move of one
variable comes with the best reply of any other, which walks along the constraint.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numba import njit

from qsolve.kernels import Array
from qsolve.qubo.problem import Problem

if TYPE_CHECKING:
    import dimod


def anneal(
    problem: Problem, num_reads: int = 100, num_sweeps: int = 1000, seed: int | None = None
) -> "dimod.SampleSet":
    """Sample `problem.bqm` from random starts. A sweep proposes one move for each of the m variables."""
    import dimod

    states = anneal_states(problem, num_reads, num_sweeps, seed)
    energies = problem.energy(problem.values(states))
    return dimod.SampleSet.from_samples(
        (states, range(states.shape[1])), "BINARY", energies, sort_labels=False
    )


def anneal_states(problem: Problem, num_reads: int, num_sweeps: int, seed: int | None) -> Array:
    """Return the binary variables of each read, (reads, m·bits)."""
    if num_reads < 1 or num_sweeps < 1:
        raise ValueError(f"num_reads and num_sweeps must be 1 or more, not {num_reads} and {num_sweeps}.")
    patterns, worth = _levels(problem.bits, problem.base)
    step = (problem.high - problem.low) / worth[-1]
    couplings = problem.quadratic * np.outer(step, step)
    fields = (problem.quadratic @ problem.low + problem.linear) * step
    state = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    levels = _anneal(couplings, fields, worth, _schedule(num_sweeps), num_reads, state)
    return patterns[levels].reshape(num_reads, -1)


@cache
def _levels(bits: int, base: float) -> tuple[Array, Array]:
    """Return the digit patterns of distinct worth, ascending, and that worth, scaled to steps of mean 1."""
    patterns = (np.arange(2**bits)[:, None] >> np.arange(bits) & 1).astype(np.int8)
    worth, first = np.unique(patterns @ float(base) ** np.arange(bits), return_index=True)
    return patterns[first], worth * ((len(worth) - 1) / worth[-1])


HOT, COLD, Q = 1, 1e-2, 8


def _schedule(sweeps: int) -> Array:
    """Return each sweep's temperature, in units of a cheap move's cost. The last few only descend."""
    warm = max(sweeps - Q, 0)
    return np.concatenate(
        [HOT * (COLD / HOT) ** (np.arange(1, warm + 1) / max(warm, 1)), np.zeros(sweeps - warm)]
    )


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _anneal(H: Array, h: Array, worth: Array, schedule: Array, reads: int, state: Array) -> Array:
    """Return levels, (reads, m), that minimise ½ xᵀHx + hᵀx, where x = worth[levels]."""
    m, top = len(h), worth[-1]
    found = np.empty((reads, m), np.int64)
    x, field, gain, curve, reach = np.empty(m), np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    for i in range(m):
        curve[i], reach[i] = H[i, i] / 2, 1 / max(H[i, i], 1e-150)
    unit = _cheap_move(H, reach) if schedule[0] else 0.0
    ranks, mask = gain.view(np.uint64), np.uint64(2**20 - 1)
    for level in found:
        for i in range(m):
            level[i] = int(_uniform(state) * len(worth))
            x[i], field[i] = worth[level[i]], h[i]
        for i in range(m):
            for j in range(m):
                field[j] += x[i] * H[i, j]
        for temperature in schedule:
            for i in range(m):
                to_i = _nearest(worth, x[i] - field[i] * reach[i])
                if to_i == level[i]:
                    up = field[i] < 0 if not temperature else _uniform(state) < 0.5
                    to_i += 1 if to_i == 0 or (up and x[i] < top) else -1
                move, row = worth[to_i] - x[i], H[i]
                for j in range(m):
                    slope = field[j] + move * row[j]
                    reply = min(max(np.rint(-slope * reach[j]), -x[j]), top - x[j])
                    gain[j] = reply * (slope + reply * curve[j])
                gain[i] = 0
                best = np.uint64(0)
                for j in range(m):  # the lowest float has the highest bits, and this form vectorises
                    best = max(best, ranks[j] & ~mask | np.uint64(j))
                j = np.int64(best & mask)
                slope = field[j] + move * row[j]
                to_j = _nearest(worth, x[j] - slope * reach[j]) if j != i else level[j]
                reply = worth[to_j] - x[j]
                change = move * (field[i] + move * curve[i]) + reply * (slope + reply * curve[j])
                if change < 0 or (temperature and change < -temperature * unit * np.log(_uniform(state))):
                    level[j], level[i] = to_j, to_i
                    x[j], x[i] = worth[to_j], worth[to_i]
                    other = H[j]
                    for k in range(m):
                        field[k] += move * row[k] + reply * other[k]
    return found


@njit(cache=True, fastmath=True, error_model="numpy")
def _cheap_move(H: Array, reach: Array) -> float:
    """Return the mean cost, at a minimum, of one step that the best partner answers."""
    total = 0.0
    for i in range(len(H)):
        relief = 0.0
        for j in range(len(H)):
            relief = max(relief, H[i, j] ** 2 * reach[j] * (j != i))
        total += H[i, i] - relief
    return max(total, 0.0) / len(H) / 2


@njit(inline="always")
def _nearest(worth: Array, x: float) -> int:
    level = int(min(max(x, 0.0), worth[-1]) + 0.5)
    while level > 0 and 2 * x < worth[level - 1] + worth[level]:
        level -= 1
    while level < len(worth) - 1 and 2 * x > worth[level] + worth[level + 1]:
        level += 1
    return level


@njit(inline="always")
def _uniform(state: Array) -> float:
    """Draw from (0, 1) by a 64-bit linear congruence, which leaves NumPy's and numba's generators alone."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (float(state[0] >> np.uint64(12)) + 0.5) * 2.0**-52
