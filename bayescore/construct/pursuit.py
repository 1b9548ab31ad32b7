"""Sparse non-negative least squares: greedy growth, then exchanges."""

import copy

import numpy as np
from scipy.linalg.blas import dger

from qsolve.kernels import Array

DEPENDENT = 1e-13  # a column with less of its square outside the chosen ones' span adds only rounding


class Pursuit:
    """The least-squares fit of b, (k,), by a changing set of A's columns, (k, n), with positive weights.

    Attributes:
        chosen: The columns in use, (m,).
    """

    def __init__(self, A: Array, b: Array, capacity: int) -> None:
        self.norms = np.linalg.norm(A, axis=0).clip(1e-150)
        self.A, self.b = np.ascontiguousarray(A / self.norms), b
        self.capacity = capacity
        self.reset([])

    def reset(self, chosen) -> None:
        k, n = self.A.shape
        m = len(chosen)
        self.chosen = list(chosen)
        # each chosen column's row: its dual vector, every column's coefficient on it, and b's
        self.table = np.zeros((self.capacity, k + n + 1))
        self.basis = np.zeros((self.capacity, k))
        self.basis[:m] = self.A[:, self.chosen].T
        Q, R = np.linalg.qr(self.basis[:m].T)
        inside = Q.T @ self.A
        self.table[:m] = np.linalg.inv(R) @ np.column_stack([Q.T, inside, Q.T @ self.b])
        self.outside = 1 - np.einsum("ij,ij->j", inside, inside)
        self.residual = self.b - Q @ (Q.T @ self.b)
        self.residual -= Q @ (Q.T @ self.residual)
        self.pull = self.residual @ self.A

    @property
    def error(self) -> float:
        return float(self.residual @ self.residual)

    @property
    def w(self):
        return self.table[: len(self.chosen), -1]

    def add(self, j):
        m, k = len(self.chosen), len(self.b)
        table, basis = self.table[:m], self.basis[:m]
        share = table[:, k + j].copy()
        z = self.A[:, j] - share @ basis
        again = table[:, :k] @ z
        z -= again @ basis
        share += again
        square = z @ z
        row = self.table[m]
        row[:k] = z / square
        np.dot(row[:k], self.A, out=row[k:-1])
        row[-1] = row[:k] @ self.residual
        if m:
            dger(-1.0, row, share, a=table.T, overwrite_a=True)
        self.basis[m] = self.A[:, j]
        self.chosen.append(j)
        self._shift(row, -square)

    def _shift(self, row, square):
        k = len(self.b)
        self.outside += square * row[k:-1] ** 2
        self.pull += square * row[-1] * row[k:-1]
        self.residual += square * row[-1] * row[:k]

    def drop(self, i):
        m, k = len(self.chosen) - 1, len(self.b)
        row = self.table[i].copy()
        self.table[i], self.basis[i], self.chosen[i] = self.table[m], self.basis[m], self.chosen[m]
        self.chosen.pop()
        square = 1 / (row[:k] @ row[:k])
        if m:
            dger(-square, row, self.table[:m, :k] @ row[:k], a=self.table[:m].T, overwrite_a=True)
        self._shift(row, square)

    def step(self, banned=None, top=16):
        """Add the best column; drop those that its weight drives to 0."""
        m, k = len(self.chosen), len(self.b)
        score = self.pull / np.sqrt(np.maximum(self.outside, DEPENDENT))
        score[self.outside < DEPENDENT] = 0
        score[self.chosen] = 0
        if banned is not None:
            score[banned] = 0
        j = int(score.argmax())
        if score[j] <= 0:
            return False
        if m and top > 1:
            short = np.argpartition(-score, min(top, len(score) - 1))[:top]
            short = short[score[short] > 0]
            over = (
                (self.table[:m, k + short] / self.w[:, None]).max(0) * self.pull[short] / self.outside[short]
            )
            reach = 1 / np.maximum(over, 1)
            j = int(short[(score[short] ** 2 * reach * (2 - reach)).argmax()])
        before = np.append(self.w, 0)
        self.add(j)
        self.repair(before)
        return True

    def repair(self, before):
        while len(self.chosen) and (w := self.w).min() <= 0:
            ratios = np.where(w <= 0, before / np.maximum(before - w, 1e-300), np.inf)
            i = int(ratios.argmin())
            before = before + ratios[i] * (w - before)
            before[i] = before[-1]
            before = before[:-1]
            self.drop(i)

    def remove(self, i):
        before = self.w.copy()
        before[i] = before[-1]
        self.drop(i)
        self.repair(before[:-1])

    def costs(self):
        dual = self.table[: len(self.chosen), : len(self.b)]
        return self.w**2 / np.einsum("ij,ij->i", dual, dual)

    def grow(self, size, banned=None, top=16):
        for _ in range(4 * (size - len(self.chosen)) + 4):
            if len(self.chosen) >= size or self.error < 1e-17 or not self.step(banned, top):
                break

    def shrink(self, size):
        while len(self.chosen) > size:
            self.remove(int(self.costs().argmin()))

    def selection(self):
        chosen = np.array(self.chosen, dtype=int)
        return chosen, self.w / self.norms[chosen]
