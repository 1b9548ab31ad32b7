"""One pair of classes' coreset, as a job that a worker can do without importing scikit-learn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import bayescore
from bayescore.coreset import Coreset
from qsolve.kernels import Array, Kernel


@dataclass(frozen=True, eq=False)
class PairJob:
    """The rows of two classes, and how to shrink them.

    Attributes:
        model: A Pyro model; or, with `machine`, a `KernelModel` subclass or its name in `bayescore.models`.
        machine: The estimator's kernel and C.
        rows: The rows' numbers among all the training rows, (n,).
        y: Labels in {0, 1}, (n,).
        options: For `build_coreset`.
    """

    model: Any
    machine: tuple[Kernel, float] | None
    rows: Array
    X: Array
    y: Array
    weights: Array
    options: dict[str, Any]

    def run(self) -> Coreset:
        """Return the coreset, with both classes in it, as indices into all the training rows."""
        model, X, y = self.model, self.X if self.X.dtype.kind == "f" else self.X.astype(float), self.y
        if self.machine is not None:
            model = (getattr(bayescore.models, model) if isinstance(model, str) else model)(X, *self.machine)
        coreset = bayescore.build_coreset(model, X, y, weights=self.weights, **self.options)
        if (both := with_both_classes(coreset, X, y, self.options["size"])) is not coreset:
            options: dict[str, Any] = self.options | {"shards": 1, "path": False, "target_kl": None}
            options["method"] = lambda *_: [(both.indices, both.weights)]
            coreset = bayescore.build_coreset(model, X, y, weights=self.weights, **options)  # for its KL
        return replace(coreset, indices=self.rows[coreset.indices])


def with_both_classes(coreset: Coreset, X: Array, y: Array, size: int) -> Coreset:
    """Add a missing class's most central row at the lightest row's weight, in its place if need be."""
    if len(np.unique(y[coreset.indices])) > 1:
        return coreset
    others = np.flatnonzero(y != y[coreset.indices[0]])
    central = others[np.square(X[others] - X[others].mean(axis=0)).sum(axis=1).argmin()]
    kept = np.argsort(-coreset.weights, kind="stable")[: size - 1]
    weights = np.append(coreset.weights[kept], coreset.weights.min())
    return Coreset(np.append(coreset.indices[kept], central), weights)
