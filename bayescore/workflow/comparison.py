"""A fitted run beside its twins: an exact solve of its coresets, and uniform subsets of their size."""

from typing import Any

import numpy as np

from bayescore.classifier import CoresetClassifier
from bayescore.models.linear import LinearRegression
from bayescore.workflow.study import Pair, Study
from qsolve.kernels import Array

SCORED_ROWS = 20_000  # in the search for the hardest pair


def exact_predictions(fitted: CoresetClassifier, exact: Any, study: Study) -> Array:
    """Return the test rows' classes from the `exact` estimator on the same coresets."""
    return study.predict(CoresetClassifier(exact).fit(study.X, study.y, coresets=fitted.coresets_))


def uniform_accuracy(fitted: CoresetClassifier, exact: Any, study: Study) -> float:
    """Return the `exact` estimator's accuracy on uniform subsets as large as the largest coreset."""
    cheapest = LinearRegression()  # the subsets do not depend on the model, and their KL is not wanted here
    size, seed = max(map(len, fitted.coresets_.values())), fitted.random_state
    uniform = CoresetClassifier(exact, size, cheapest, "uniform", random_state=seed).fit(study.X, study.y)
    return float(np.mean(study.predict(uniform) == study.truth))


def hardest_pair(fitted: CoresetClassifier, study: Study) -> Pair:
    """Return the pair of classes whose machine gets most of its own training rows wrong."""
    assert fitted.machine_ is not None
    step = -(-len(study.y) // SCORED_ROWS)
    y, second = study.y[::step], fitted.machine_.pair_decisions(study.X[::step]).T > 0
    errors = [
        np.sum(np.where(side, y == a, y == b)) for (a, b), side in zip(fitted.coresets_, second, strict=True)
    ]
    return list(fitted.coresets_)[np.argmax(errors)]


def kl_by_size(fitted: CoresetClassifier, pair: Pair, study: Study) -> dict[str, Any]:
    """Return the sizes and KLs on the way to one pair's coreset, and those of uniform subsets."""
    rows, coreset = study.rows_of(pair), fitted.coresets_[pair]

    def path(**changes: Any) -> list[tuple[int, float]]:
        options = fitted.get_params(deep=False) | {"path": True, "verbose": False} | changes
        return CoresetClassifier(**options).select(study.X[rows], study.y[rows])[pair].path

    return {
        "classes": pair,
        "estimator": coreset.kl.estimator,
        "coreset": coreset.path or path(),  # the same seed builds the same coreset again
        "uniform": path(method="uniform", size=len(coreset), target_kl=None, shards=1),
    }
