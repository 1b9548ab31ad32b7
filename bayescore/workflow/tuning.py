"""C and gamma by a quick cross-validation on a bounded sample of the training rows."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from qsolve.kernels import Array, Kernel
from qsolve.least_squares import bordered_system
from qsolve.machine import votes

FOLDS = 3
FIT_ROWS = 500  # in one fold's fit, times the square root of the number of classes
C_GRID = (1, 3, 8, 25, 70, 200)  # over the rows' variance in the kernel's feature space
GAMMA_GRID = (0.1, 0.3, 1.0, 3.0)  # times scikit-learn's "scale"


def stratified_order(y: Array, seed: int) -> Array:
    """Return a random order of the rows whose every prefix holds the classes in proportion.

    Each class's first three rows come before all the rest, so that a prefix keeps rare classes.
    """
    shuffled = np.random.default_rng(seed).permutation(len(y))
    _, codes, counts = np.unique(y[shuffled], return_inverse=True, return_counts=True)
    rank = np.empty(len(y))
    rank[np.argsort(codes, kind="stable")] = np.concatenate([np.arange(count) for count in counts])
    place = np.where(rank < FOLDS, rank - FOLDS, rank / counts[codes])
    return shuffled[np.argsort(place, kind="stable")]


def tune(
    X: Array, y: Array, svm: Mapping[str, Any], loss: str, seed: int, threads: int = 1
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return `svm` with a number for C and for gamma, and an account of the search, if there was one.

    Of the settings within a standard error of the best, it takes the smallest gamma, then the smallest C:
    a small coreset follows a smooth boundary better.

    Args:
        X: Training rows, (n, d).
        y: Their classes, (n,).
        svm: kernel, C, gamma, degree and coef0. A C or gamma of "cv" is searched for.
        loss: The solver's, "hinge" or "squared".
    """
    search_gamma = svm["gamma"] == "cv" and svm["kernel"] != "linear"
    kernel = Kernel.of(SimpleNamespace(**{**svm, "gamma": "scale"} if svm["gamma"] == "cv" else svm), X)
    classes, codes = np.unique(y, return_inverse=True)
    folds = _folds(codes, int(FIT_ROWS * len(classes) ** 0.5), seed)
    if not folds or not (search_gamma or svm["C"] == "cv"):
        return {**svm, "C": 1.0 if svm["C"] == "cv" else float(svm["C"]), "gamma": float(kernel.gamma)}, None
    kernels = [
        replace(kernel, gamma=kernel.gamma * factor) for factor in (GAMMA_GRID if search_gamma else [1])
    ]
    scored = np.concatenate([held for _, held in folds])

    penalties = {k: _penalties(k(X[scored[:300]])) if svm["C"] == "cv" else [svm["C"]] for k in kernels}

    def hits(kernel: Kernel, fit: Array, held: Array) -> Array:
        predict = _hinge if loss == "hinge" else _squared
        return predict(kernel(X[fit]), codes[fit], kernel(X[held], X[fit]), penalties[kernel]) == codes[held]

    with ThreadPoolExecutor(threads) as pool:
        tasks = [[pool.submit(hits, kernel, *fold) for fold in folds] for kernel in kernels]
        right = np.block([[task.result() for task in row] for row in tasks])  # (settings, scored rows)
    settings = [{"C": float(C), "gamma": float(k.gamma)} for k in kernels for C in penalties[k]]
    grid = [setting | {"accuracy": float(row.mean())} for setting, row in zip(settings, right, strict=True)]
    shortfall = right[right.mean(axis=1).argmax()].astype(float) - right  # paired: the same rows score both
    chosen = int(np.argmax(shortfall.mean(axis=1) <= shortfall.std(axis=1) / len(scored) ** 0.5))
    account = {"rows": len(scored), "folds": len(folds), "accuracy": grid[chosen]["accuracy"], "grid": grid}
    return {**svm, **settings[chosen]}, account


def _penalties(gram: Array) -> list[float]:
    """Return round values of C to try. A flatter kernel needs a larger C to fit as closely."""
    variance = gram.diagonal().mean() - gram.mean()
    return [float(f"{C / variance if variance > 1e-12 * gram.max() else C:.0e}") for C in C_GRID]


def _folds(codes: Array, fit_rows: int, seed: int) -> list[tuple[Array, Array]]:
    """Return each fold's rows to fit and rows to score. Scoring is cheap, so it gets more of the sample."""
    sample = stratified_order(codes, seed)[: FOLDS * fit_rows]
    fold = np.empty(len(sample), dtype=int)
    fold[np.argsort(codes[sample], kind="stable")] = np.arange(len(sample)) % FOLDS
    folds = [(sample[fold != k][:fit_rows], sample[fold == k]) for k in range(FOLDS)]
    return [(fit, held) for fit, held in folds if len(held) and len(np.unique(codes[fit])) > 1]


def _hinge(gram: Array, codes: Array, cross: Array, penalties: list[float]) -> Array:
    """Return each C's predictions, (c, h), from the fitted rows' Gram matrix, (m, m), and `cross`, (h, m)."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        machines = [SVC(C=C, kernel="precomputed", tol=1e-2).fit(gram, codes) for C in penalties]
        return np.array([machine.predict(cross) for machine in machines])


def _squared(gram: Array, codes: Array, cross: Array, penalties: list[float]) -> Array:
    """As `_hinge`, for the one-vs-one least-squares SVM."""
    classes = np.unique(codes)
    decisions = np.empty((len(penalties), len(cross), len(classes) * (len(classes) - 1) // 2))
    for k, (a, b) in enumerate(combinations(classes, 2)):
        rows = np.flatnonzero((codes == a) | (codes == b))
        block, signs = gram[np.ix_(rows, rows)], np.where(codes[rows] == b, 1.0, -1.0)
        for c, C in enumerate(penalties):
            solution = np.linalg.solve(*bordered_system(block, signs, np.full(len(rows), C)))
            decisions[c, :, k] = solution[0] + cross[:, rows] @ solution[1:]
    return np.array([classes[votes(values, len(classes)).argmax(axis=1)] for values in decisions])
