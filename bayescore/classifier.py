"""A coreset for each pair of classes, then any weighted estimator on it."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.svm import SVC
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data
from tqdm.auto import tqdm

from bayescore.coreset import Coreset
from bayescore.pairs import PairJob
from bayescore.parallel import spread
from qsolve.estimator import PairwiseSVC, weigh_rows
from qsolve.kernels import KERNELS, Array, Kernel
from qsolve.machine import Expansion, KernelMachine, scores, votes

Pair = tuple[Any, Any]
MODELS = {"hinge": "BayesianSVM", "squared": "BayesianLeastSquaresSVM"}  # by the estimator's loss


class CoresetClassifier(ClassifierMixin, BaseEstimator):
    """Trains a copy of `estimator` on a Bayesian coreset of each pair of classes, and lets them vote.

    Args:
        estimator: A classifier that takes `sample_weight`, such as `AnnealingSVC`, `HHLSVC` or `SVC`.
        size: The most rows in each pair's coreset.
        model: A Pyro model of (X, y) with y in {0, 1}, or a subclass of `KernelModel`, which gets the
            estimator's kernel and C. By default, the kernel model that has the estimator's loss.
        method, posterior, target_kl, shards, path, device: As in `build_coreset`.
        n_jobs: joblib's workers, for the pairs or, given two classes, for the shards.
        verbose: Show progress over the pairs.

    Attributes:
        coresets_: {(class_a, class_b): Coreset}, with indices into the training rows.
        estimators_: {(class_a, class_b): the estimator fitted on that coreset}.
        machine_: All pairs as one `KernelMachine`, or None if the estimator is not a kernel machine.
    """

    def __init__(
        self,
        estimator: Any,
        size: int = 56,
        model: Any = None,
        method: Any = "sparse_vi",
        posterior: Any = "laplace",
        target_kl: float | None = None,
        shards: int = 1,
        path: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.size = size
        self.model = model
        self.method = method
        self.posterior = posterior
        self.target_kl = target_kl
        self.shards = shards
        self.path = path
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def select(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> dict[Pair, Coreset]:
        """Return each pair's coreset, and solve nothing."""
        return self._select(_Training(self, X, y, sample_weight))

    def jobs(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Iterator[PairJob]:
        """Yield what `select` would run, a job a pair, for a caller that schedules them itself."""
        data = _Training(self, X, y, sample_weight)
        return self._jobs(data, data.pairs)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        coresets: Mapping[Pair, Coreset] | None = None,
    ) -> Self:
        """Select the coresets, unless `select` has given them, and fit every pair in this process."""
        data = _Training(self, X, y, sample_weight)
        if coresets is not None and set(coresets) != set(data.pairs):
            raise ValueError("coresets must hold one entry for each pair of y's classes, as select returns.")
        coresets = self._select(data) if coresets is None else {pair: coresets[pair] for pair in data.pairs}
        if isinstance(data.estimator, PairwiseSVC):
            data.estimator.plan([len(coreset) for coreset in coresets.values()])
        fitted = {}
        for pair, coreset in coresets.items():
            rows, labels = data.X[coreset.indices], data.y[coreset.indices]
            fitted[pair] = clone(data.estimator).fit(rows, labels, sample_weight=coreset.weights)
        self.classes_, self.coresets_, self.estimators_, self.machine_ = data.classes, coresets, fitted, None
        if data.kernel is not None and isinstance(data.estimator, SVC | PairwiseSVC):
            expansions = [_expansion(estimator) for estimator in fitted.values()]
            self.machine_ = KernelMachine.from_pairs(data.kernel, data.classes, expansions)
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Return decision values, (n,), for two classes, and scores, (n, classes), for more."""
        check_is_fitted(self, "estimators_")
        rows = validate_data(self, X, reset=False)
        if self.machine_ is not None:
            return self.machine_.decision_function(rows)
        decisions = self._pair_decisions(rows)
        return decisions[:, 0] if len(self.classes_) == 2 else scores(decisions, len(self.classes_))

    def predict(self, X: ArrayLike) -> Array:
        """Return each row's class."""
        check_is_fitted(self, "estimators_")
        rows = validate_data(self, X, reset=False)
        if self.machine_ is not None:
            return self.machine_.predict(rows)
        return self.classes_[votes(self._pair_decisions(rows), len(self.classes_)).argmax(axis=1)]

    def _pair_decisions(self, X: Array) -> Array:
        return np.column_stack([_decision(estimator, X) for estimator in self.estimators_.values()])

    def _select(self, data: "_Training") -> dict[Pair, Coreset]:
        counts = np.bincount(data.codes[data.codes >= 0])
        pairs = sorted(data.pairs, key=lambda pair: -counts[list(data.pairs[pair])].sum())  # longest first
        jobs = (job.run for job in self._jobs(data, pairs))
        results = spread(jobs, self.n_jobs if len(pairs) > 1 else 1)
        shown = tqdm(results, "coresets", len(pairs), leave=False, unit="pair", disable=not self.verbose)
        coresets = dict(zip(pairs, shown, strict=True))
        return {pair: coresets[pair] for pair in data.pairs}

    def _jobs(self, data: "_Training", pairs: Iterable[Pair]) -> Iterator[PairJob]:
        if isinstance(self.size, bool) or not isinstance(self.size, Integral) or self.size < 2:
            raise ValueError(f"size must be a whole number of 2 or more, a row a class, not {self.size!r}.")
        model = self.model
        if model is None:  # by name, so that only the workers import torch
            model = MODELS.get(getattr(self.estimator, "loss", ""), MODELS["hinge"])
        on_kernel = self.model is None or isinstance(model, type)
        if on_kernel and data.kernel is None:
            raise ValueError(
                f"{type(self.estimator).__name__} has no linear, poly or rbf kernel to build a model from. "
                "Pass a Pyro model, such as model=bayescore.models.LogisticRegression()."
            )
        alone = len(data.pairs) == 1
        names = ("size", "method", "posterior", "target_kl", "shards", "path", "device")
        options = {name: getattr(self, name) for name in names} | {"n_jobs": self.n_jobs if alone else 1}
        machine = (data.kernel, data.estimator.C) if on_kernel else None
        seed = self.random_state
        options["seed"] = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
        return (PairJob(model, machine, *data.of(pair), options) for pair in pairs)


class _Training:
    """Checked training rows, and the estimator with everything that depends on all of them resolved."""

    def __init__(
        self, owner: CoresetClassifier, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None
    ) -> None:
        if not has_fit_parameter(owner.estimator, "sample_weight"):
            raise ValueError(
                f"{type(owner.estimator).__name__}.fit takes no sample_weight. A coreset needs it."
            )
        self.X, self.y = validate_data(owner, X, y)
        self.estimator = clone(owner.estimator)
        settings = self.estimator.get_params(deep=False)
        self.classes, self.codes, self.weights = weigh_rows(self.y, weights, settings.get("class_weight"))
        labels = self.classes.tolist()
        self.pairs = {(labels[a], labels[b]): (a, b) for a, b in combinations(range(len(labels)), 2)}
        self.kernel = None
        resolved: dict[str, Any] = {"class_weight": None}  # it is in the rows' weights already
        if settings.get("kernel") in KERNELS and {"C", "gamma", "degree", "coef0"} <= settings.keys():
            self.kernel = Kernel.of(self.estimator, self.X, self.weights)
            resolved["gamma"] = self.kernel.gamma
        if settings.get("random_state") is None and isinstance(owner.random_state, Integral):
            resolved["random_state"] = owner.random_state
        self.estimator.set_params(**{name: value for name, value in resolved.items() if name in settings})

    def of(self, pair: Pair) -> tuple[Array, Array, Array, Array]:
        """Return the pair's row numbers, features, labels in {0, 1} and weights."""
        a, b = self.pairs[pair]
        rows = np.flatnonzero((self.codes == a) | (self.codes == b))
        X = self.X if len(rows) == len(self.X) else self.X[rows]
        return rows, X, (self.codes[rows] == b).astype(float), self.weights[rows]


def _expansion(estimator: SVC | PairwiseSVC) -> Expansion:
    if isinstance(estimator, SVC):
        return Expansion(estimator.support_vectors_, estimator.dual_coef_[0], estimator.intercept_[0])
    machine = estimator.machine_
    return Expansion(machine.vectors, machine.coefficients[:, 0], machine.intercepts[0])


def _decision(estimator: Any, X: Array) -> Array:
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(X)
    return (estimator.predict(X) == estimator.classes_[1]) - 0.5
