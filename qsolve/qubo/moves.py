"""The moves that a round's QUBO combines: shifts of weight from one row to a few like it.

A QUBO over single rows needs a penalty for Σαy = 0, and similar rows make its landscape a set of narrow
valleys that two bits cannot resolve. A move that its neighbours offset keeps the sum and follows a valley.
Moves depend on the curvature alone: which to make, which way and how far is the sampler's choice.
"""

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from qsolve.kernels import Array

NEIGHBOURS = 12
PROBED = 130  # rows that show whether a kernel's rank is low


def neighbours_for(gram: Array) -> int:
    """Return how many rows offset each move. A kernel of low rank r has flat valleys that take r + 1."""
    spectrum = np.linalg.eigvalsh(gram[:PROBED, :PROBED])
    real = spectrum[spectrum > 1e-12 * spectrum[-1]]
    sudden = 0 < len(real) < len(spectrum) and real[0] > 1e-8 * real[-1]  # an RBF kernel's fades instead
    return max(NEIGHBOURS, len(real) + 4) if sudden else NEIGHBOURS


def moves(curvature: Array, neighbours: int) -> csr_array:
    """Return a basis, (m − 1, m), of the changes that sum to zero, from a definite matrix, (m, m).

    Rows are ranked by how freely they move. Each but the first is offset by up to `neighbours` freer ones.
    """
    m = len(curvature)
    order = np.argsort(curvature.diagonal(), kind="stable")
    rows, shares = _offsets(curvature[order].take(order, axis=1), neighbours)
    starts = np.arange(m) * rows.shape[1]
    return csr_array((shares.ravel(), order[rows].ravel(), starts), shape=(m - 1, m))


@njit(cache=True, nogil=True, fastmath=True)
def _offsets(H: Array, count: int) -> tuple[Array, Array]:
    """Pick for each row, greedily, the `count` earlier rows that leave its move the least curvature.

    The first is the nearest, the hub. The others are pivots of a Cholesky factor of differences from it.
    """
    m = len(H)
    rows, shares = np.zeros((m - 1, count + 1), np.int64), np.zeros((m - 1, count + 1))
    factor, left, own = np.empty((count, m)), np.empty(m), np.empty(m)
    for i in range(1, m):
        picked, share = rows[i - 1], shares[i - 1]
        hub = 0
        for j in range(i):
            if H[j, j] - 2 * H[i, j] < H[hub, hub] - 2 * H[i, hub]:
                hub = j
        for j in range(i + 1):
            left[j] = H[j, j] - 2 * H[hub, j] + H[hub, hub]  # each row's curvature that no pivot explains
            own[j] = H[i, j] - H[hub, j] - H[i, hub] + H[hub, hub]  # and its coupling to row i
        used = 0
        while used < count - 1:
            pivot, best = -1, 1e-3 * abs(left[i])
            for j in range(i):
                if own[j] ** 2 > best * left[j] and left[j] > 1e-12 * H[j, j]:
                    pivot, best = j, own[j] ** 2 / left[j]
            if pivot < 0:
                break
            column = factor[used]
            for j in range(i + 1):
                column[j] = H[pivot, j] - H[hub, j] - H[pivot, hub] + H[hub, hub]
            for earlier in range(used):
                overlap = factor[earlier, pivot]
                for j in range(i + 1):
                    column[j] -= overlap * factor[earlier, j]
            scale = left[pivot] ** -0.5
            overlap = column[i] * scale
            for j in range(i + 1):
                column[j] *= scale
                left[j] -= column[j] ** 2
                own[j] -= overlap * column[j]
            left[pivot] = 0
            picked[used] = pivot
            used += 1
        picked[-2], picked[-1], share[-2], share[-1] = hub, i, -1, 1
        for a in range(used - 1, -1, -1):
            total = factor[a, i]
            for b in range(a + 1, used):
                total += factor[a, picked[b]] * share[b]
            share[a] = -total / factor[a, picked[a]]
            share[-2] -= share[a]
    return rows, shares
