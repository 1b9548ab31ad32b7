"""Bayesian kernel machines, as linear models on a feature map of the solver's own kernel."""

from abc import ABC

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.linalg import lapack
from torch import Tensor

from bayescore.models.base import LinearModel
from qsolve.kernels import Kernel

BIAS_SCALE = 3.0
TOLERANCE = 1e-7  # the share of k(x, x) that the features may leave unexplained


class KernelModel(LinearModel, ABC):
    """f = phi(x)·theta + b, with theta ~ N(0, I) and b ~ N(0, 3²). Labels above 0 are the positive class.

    phi comes from a pivoted Cholesky factor of the kernel, so phi(a)·phi(b) = k(a, b) at full rank.

    Args:
        X: The rows, (n, d), among which the pivots are chosen.
        C: The SVM's cost of an error.
        rank: The most features that phi may have.

    Attributes:
        truncated: Whether `rank` cut phi short, so that the kernel has more parameters than theta.
    """

    def __init__(self, X: ArrayLike, kernel: Kernel, C: float, rank: int = 512) -> None:
        if not 0 < C < np.inf:
            raise ValueError(f"C must be a positive number, not {C!r}.")
        rows = np.asarray(X)
        sample = rows[np.sort(np.random.default_rng(0).permutation(len(rows))[: 2 * rank])].astype(float)
        gram = kernel(sample)
        if not np.isfinite(gram).all():
            raise ValueError("The kernel is NaN or infinite on X. Remove such rows, or scale the features.")
        factor, order, found, _ = lapack.dpstrf(gram, tol=TOLERANCE * gram.diagonal().max(), lower=True)
        self.truncated, rank = rank < found, min(rank, found)
        self.kernel, self.C = kernel, float(C)
        self.pivots = torch.from_numpy(sample[order[:rank] - 1])
        self.factor = torch.from_numpy(np.tril(factor[:rank, :rank]))

    def features(self, X: Tensor) -> Tensor:
        """Return phi(x) and a last column of ones, for b."""
        X = torch.as_tensor(X).double()
        cross = self.kernel.evaluate(X, self.pivots.to(X), torch)
        phi = torch.linalg.solve_triangular(self.factor.to(X).T, cross, upper=True, left=False)
        return torch.column_stack([phi, X.new_ones(len(X))])

    def prior_scale(self, features: Tensor) -> Tensor:
        return torch.cat([features.new_ones(features.shape[1] - 1), features.new_tensor([BIAS_SCALE])])

    def gram(self, A: Tensor, B: Tensor) -> Tensor:
        """Use the kernel itself, as the solver will, whatever the rank of phi."""
        return self.kernel.evaluate(A, B, torch).add_(BIAS_SCALE**2)


def signs(y: Tensor) -> Tensor:
    """Return ±1 for labels in {0, 1} or {−1, 1}."""
    return (y > 0) * 2.0 - 1.0
