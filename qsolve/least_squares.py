"""The weighted least-squares SVM: its linear system, and the exact classical solution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from qsolve.estimator import PairFit, PairwiseSVC
from qsolve.kernels import Array

MAX_ROWS = 10_000  # in one pair of classes; its Gram matrix is then 0.8 GB


def bordered_system(gram: Array, y: Array, upper: Array) -> tuple[Array, Array]:
    """Return the system whose solution is (bias, coefficients) (Pinheiro and Kowada, eq. 1, weighted).

    It minimises ½|θ|² + ½ Σ upper[i]·(y[i] − f(x[i]))².

    Args:
        gram: Kernel matrix, (m, m).
        y: Labels ±1, (m,).
        upper: C times each row's weight, (m,).

    Returns:
        A symmetric indefinite matrix, (m + 1, m + 1), and its right-hand side, (m + 1,).
    """
    matrix = np.pad(gram, (1, 0), constant_values=1.0)
    np.fill_diagonal(matrix, np.append(0.0, gram.diagonal() + 1 / upper))
    return matrix, np.append(0.0, y)


class LeastSquaresSVC(PairwiseSVC):
    """The weighted least-squares SVM with a bias, solved exactly, for up to `MAX_ROWS` rows a pair.

    The parameters mean what they do in scikit-learn's `SVC`. Nothing here is random.
    """

    loss = "squared"

    def __init__(
        self,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.random_state = random_state

    def plan(self, sizes: Sequence[int]) -> None:
        """Refuse a pair of classes with more than `MAX_ROWS` rows."""
        if max(sizes) > MAX_ROWS:
            raise ValueError(
                f"A pair of classes has {max(sizes):,} rows, and the exact least-squares SVM takes at most "
                f"{MAX_ROWS:,}. Fit it on a coreset or a sample."
            )

    def _solve(self, gram: Array, y: Array, upper: Array, seed: int) -> PairFit:
        matrix, rhs = bordered_system(gram, y, upper)
        try:
            factor = cho_factor(matrix[1:, 1:].T)
        except np.linalg.LinAlgError as error:
            raise ValueError(
                "The kernel matrix is not positive definite. Standardise the features, lower C, "
                "or give a polynomial kernel a coef0 of zero or more."
            ) from error
        border = matrix[0, 1:]
        free, shift = cho_solve(factor, np.column_stack([rhs[1:], border]), check_finite=False).T
        bias = (border @ free) / (border @ shift)  # makes the coefficients sum to zero
        return PairFit(free - bias * shift, float(bias), 1, None)
