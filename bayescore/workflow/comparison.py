"""A fitted run beside its twins: an exact solve of its coresets, and uniform subsets of their size."""

from typing import Any

import numpy as np

from bayescore.classifier import CoresetClassifier
from bayescore.coreset import Coreset
from bayescore.models.linear import LinearRegression
from bayescore.workflow.study import Pair, Study
from qsolve.kernels import Array

SCORED_ROWS = 20_000  # in the search for the hardest pair
CURVE_POINTS = 56  # the largest coreset built only for the curve, in a run that keeps every row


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
    whole = len(coreset) == len(rows)

    def curve(built: Coreset) -> list[tuple[int, float]]:
        ends = {len(built): built.kl.value} | ({len(rows): 0.0} if whole else {})
        return sorted((dict(built.path) | ends).items())

    def build(**changes: Any) -> Coreset:
        options = fitted.get_params(deep=False) | {"path": True, "verbose": False} | changes
        return CoresetClassifier(**options).select(study.X[rows], study.y[rows])[pair]

    size = min(len(rows), CURVE_POINTS) if whole else len(coreset)
    ours = coreset if coreset.path else build(size=size) if whole else build()  # the same seed, the same rows
    uniform = build(method="uniform", size=size, target_kl=None, shards=1)
    return {
        "classes": pair,
        "estimator": ours.kl.estimator,
        "coreset": curve(ours),
        "uniform": curve(uniform),
    }
