"""Solve the SVM dual to a small duality gap by a sequence of coarse QUBOs.

The iterates follow the central path of a primal-dual barrier method, which keeps them inside the box.
A round's QUBO is that method's quadratic model in a window around the current alphas. The samples give
the step's direction; only its length is computed here.
"""

import numpy as np
from scipy.sparse import csr_array

from qsolve.kernels import Array
from qsolve.qubo.dual import Dual
from qsolve.qubo.moves import moves, neighbours_for
from qsolve.qubo.problem import Problem
from qsolve.qubo.sampling import Reads, Source

FASTEST_SHRINK = 0.1  # of the barrier, in one round
TO_BOUND = 0.95  # the share of its room that a row may use in one step
PRICE_FLOOR = 0.35  # a bound's multiplier keeps this share of itself, however noisy the step
WINDOW_FLOOR = 0.25  # of the typical slope, so that a move with none can still answer the others
BLENDED = 10  # the most reads that are averaged into one direction


def working_sets(rows: int, bits: int, capacity: int | None) -> list[Array]:
    """Split the moves of `rows` rows evenly into the fewest sets that fit `capacity` binary variables."""
    count = max(rows - 1, 1)
    return np.array_split(np.arange(count), 1 if capacity is None else -(-count // (capacity // bits)))


def refine(
    dual: Dual, source: Source, bits: int, capacity: int | None, max_rounds: int, tol: float
) -> tuple[Array, list[float]]:
    """Return the signed multipliers of least gap, (m,), and the gap after each round."""
    gram, y, upper = dual.gram, dual.y, dual.upper
    size = gram.diagonal().mean() or 1.0
    beta = dual.balanced(y * np.minimum(upper / 2, min(np.median(upper) / 10, 1e3 / size)))
    sides = np.array([y, -y])
    room = np.array([y * beta, upper - y * beta])  # to each bound, (2, m)
    gradient = gram @ beta - y
    prices = (room[0] * (np.abs(gradient - gradient.mean()) + 1e-3)).mean() / room  # the bounds' multipliers
    sets, neighbours = working_sets(len(y), bits, capacity), neighbours_for(gram)
    best, gaps, shrink = beta, [], FASTEST_SHRINK
    for _ in range(max_rounds):
        barrier = (prices * room).mean()
        target = max(shrink * barrier, 1e-15 * room[0].mean())
        curvature = gram + np.diag((prices / room).sum(axis=0) + 1e-12 * gram.diagonal())
        slope = gram @ beta - y - (sides * target / room).sum(axis=0)
        step = _sampled_step(curvature, slope, moves(curvature, neighbours), source, bits, sets)
        change = sides * step / room
        length = TO_BOUND / max(-change.min(), TO_BOUND)
        prices = np.maximum(target / room - prices * change, PRICE_FLOOR * prices)
        beta, room = beta + length * step, room * (1 + length * change)
        off_path = -(slope @ step) / (barrier * len(y))
        shrink = min(max(FASTEST_SHRINK, 1 - length, off_path), 1)
        gaps.append(dual.gap(beta))
        if gaps[-1] == min(gaps):
            best = beta
        if gaps[-1] <= tol:
            break
    return best, gaps


def _sampled_step(
    curvature: Array, slope: Array, basis: csr_array, source: Source, bits: int, sets: list[Array]
) -> Array:
    """Return a mix of the basis's moves, (m,), that lowers ½ stepᵀ·curvature·step + slopeᵀstep."""
    quadratic = basis @ (basis @ curvature).T
    scale = np.abs(quadratic.diagonal()) ** -0.5  # rounding can turn a flat move's curvature negative
    quadratic *= np.outer(scale, scale)
    linear = scale * (basis @ slope)
    ranked = np.argsort(-np.abs(linear))  # like sizes share a QUBO, which spares a chip's precision
    amounts = np.zeros(len(linear))
    for places in sets:
        members = np.sort(ranked[places])
        rows = quadratic[members]
        pull = linear[members] + rows @ amounts
        unit = np.sqrt((pull**2).mean()) or 1.0
        window = bits * (np.abs(pull) / unit + WINDOW_FLOOR)  # symmetric: it suggests no direction
        problem = Problem(rows.take(members, axis=1), pull / unit, -window, window, bits)
        amounts[members] = unit * _line_search(problem, source.draw(problem))
    return basis.T @ (scale * amounts)


def _line_search(problem: Problem, reads: Reads) -> Array:
    """Return the lowest point on the rays through the best read and through means of the best few."""
    rays = np.cumsum(reads.x[:BLENDED], axis=0)
    descent = np.maximum(-rays @ problem.linear, 0)
    lengths = descent / np.maximum((rays @ problem.quadratic * rays).sum(axis=1), 1e-12)
    pick = np.argmax(descent * lengths)
    return lengths[pick] * rays[pick]
