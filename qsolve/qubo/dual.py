"""The weighted SVM dual in signed multipliers, beta = alpha·y: its bias and its duality gap."""

from dataclasses import dataclass

import numpy as np

from qsolve.kernels import Array

STRETCHES = 1 + np.array([0, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2])


@dataclass(frozen=True, eq=False)
class Dual:
    """Minimise ½ βᵀ·gram·β − yᵀβ, with Σβ = 0 and 0 ≤ y·β ≤ upper.

    Attributes:
        gram: (m, m).
        y: Labels ±1, (m,).
        upper: C·weight > 0, (m,).
    """

    gram: Array
    y: Array
    upper: Array

    def bias(self, beta: Array) -> float:
        """Return the offset of least hinge loss: the KKT interval's midpoint if no alpha is free."""
        kinks = self.y - self.gram @ beta
        order = np.argsort(kinks)
        slope = np.cumsum(self.upper[order]) - self.upper[self.y > 0].sum()
        flat = 1e-12 * self.upper.sum()
        ends = np.searchsorted(slope[:-1], [-flat, flat])
        return float(kinks[order[ends]].mean())

    def mean_bias(self, beta: Array) -> float:
        """Return the offset of Otgonbaatar et al., eq. 7, or `bias` where that is 0/0."""
        slack = self.y * beta * (self.upper - self.y * beta)  # zero on either bound
        if slack.sum() <= 1e-12 * (self.upper @ self.upper):
            return self.bias(beta)
        return float(slack @ (self.y - self.gram @ beta) / slack.sum())

    def balanced(self, beta: Array) -> Array:
        """Return beta with the heavier class scaled down until Σβ = 0."""
        totals = np.array([-beta[self.y < 0].sum(), beta[self.y > 0].sum()])
        return beta * (totals.min() / np.maximum(totals, 1e-300))[(self.y > 0).astype(int)]

    def gap(self, beta: Array) -> float:
        """Return (primal − dual) / primal, which bounds the relative error of beta's objective.

        Any hyperplane bounds the optimum, so the best of a few stretches of beta's own is used: with a
        large C, a margin of 0.9999 would otherwise cost more than the whole objective.
        """
        beta = self.balanced(beta)
        values = self.gram @ beta
        margins = self.y * (values + self.bias(beta))
        half_norm = beta @ values / 2
        primal = (
            STRETCHES**2 * half_norm + np.maximum(1 - np.outer(STRETCHES, margins), 0) @ self.upper
        ).min()
        return max(float(1 - (self.y @ beta - half_norm) / primal), 0.0)
