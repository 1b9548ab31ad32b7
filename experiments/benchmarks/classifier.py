"""`CoresetClassifier` beside libsvm on all the rows, k-means and Nyström."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

from bayescore import CoresetClassifier
from bayescore.data.features import Features
from bayescore.data.sources import IndianPines
from experiments.benchmarks.harness import Row, peak_of, timed
from qsolve import AnnealingSVC
from qsolve.kernels import Array

HARD = [(2, 3), (2, 10), (2, 11), (2, 12), (3, 4), (3, 11), (10, 11), (10, 12), (11, 12), (14, 15)]
FIRST_SEED = 1000
SVM: dict[str, Any] = {"C": 1, "gamma": 0.05}
TESTED = 20_000
FIT_FROM_DISK = f"""
import sys, time, numpy as np, bayescore, qsolve
X, y = (np.load(f"{{sys.argv[1]}}/{{name}}.npy") for name in "Xy")
svm = bayescore.CoresetClassifier(qsolve.AnnealingSVC(**{SVM}), 500, random_state=0)
svm.fit(X[:600], y[:600])
start = time.perf_counter()
svm.fit(X[{TESTED}:][: int(sys.argv[2])], y[{TESTED}:][: int(sys.argv[2])])
print([time.perf_counter() - start, svm.score(X[:{TESTED}], y[:{TESTED}])])
"""


def overlapping(count: int) -> tuple[Array, Array]:
    """Return `TESTED` rows to test and `count` more: 20 features, 16 clusters, a tenth of labels random."""
    X, y = make_classification(
        TESTED + count,
        20,
        n_informative=14,
        n_redundant=0,
        n_clusters_per_class=8,
        flip_y=0.1,
        random_state=7,
    )
    return scale(X), y


def losses(X: Array, y: Array, components: int, seed: int) -> list[float]:
    """Return libsvm's accuracy on half the rows, what 56 of them lose by each method, and the seconds."""
    X, test, y, truth = train_test_split(X, y, test_size=0.5, stratify=y, random_state=seed)
    project, svm = Features(components=components, whiten=True).fit(X), SVC(C=10, gamma=1 / components)
    X, test = project(X), project(test)
    full, found, seconds = svm.fit(X, y).score(test, truth), [], []
    for method in ("sparse_vi", "kmeans"):
        spent, fitted = timed(partial(CoresetClassifier(svm, method=method, random_state=seed).fit, X, y), 1)
        found.append(100 * (full - fitted.score(test, truth)))
        seconds.append(spent)
    return [full, *found, *seconds]


def few_points(seeds: range) -> Iterator[Row]:
    """Compare 56 points with k-means' 56, on Indian Pines pairs that stay under 0.97 and two other sets."""
    pines, (digits, digit) = IndianPines(classes=None).load(), load_digits(return_X_y=True)
    pairs = [(pines.X[keep], pines.y[keep]) for keep in (np.isin(pines.y, pair) for pair in HARD)]
    for name, problems, hardest in (
        ("hard Indian Pines pairs", pairs, 0.97),
        ("digits, odd or even", [(digits, digit % 2)], 1),
        ("breast cancer", [load_breast_cancer(return_X_y=True)], 1),
    ):
        runs = np.array([[[losses(X, y, k, s) for s in seeds] for k in (10, 20)] for X, y in problems])
        cases = runs.mean(axis=2).reshape(-1, 5)
        cases = cases[cases[:, 0] < hardest]
        full, ours, kmeans, seconds, theirs = cases.mean(axis=0)
        quality = f"all rows score {full:.3f}; it loses {ours:.2f} points, and k-means {kmeans:.2f}"
        yield Row("fit, 56 points", f"{name}, {len(cases)} cases", seconds, "k-means", theirs, quality)


def many_rows(count: int) -> Iterator[Row]:
    """Compare 500 annealed points with libsvm on all the rows and with Nyström on 500 centres."""
    (test, X), (truth, y) = (np.split(array, [TESTED]) for array in overlapping(count))
    ours = CoresetClassifier(AnnealingSVC(**SVM), 500, random_state=0)
    centres = Nystroem(gamma=SVM["gamma"], n_components=500, random_state=0)
    peers = {
        "Nyström, 500": make_pipeline(centres, LinearSVC(C=SVM["C"])),
        "SVC": SVC(**SVM, cache_size=2000),
    }
    fit, _ = timed(partial(ours.fit, X, y))
    predict, classes = timed(partial(ours.predict, test))
    for name, peer in peers.items():
        their_fit, _ = timed(partial(peer.fit, X, y), 1)
        their_predict, theirs = timed(partial(peer.predict, test), 1)
        quality = f"accuracy {np.mean(classes == truth):.4f} against {np.mean(theirs == truth):.4f}"
        yield Row("fit, 500 points", f"{count:,} × 20", fit, name, their_fit, quality)
        yield Row("predict", f"{TESTED:,} rows", predict, name, their_predict)


def shards(count: int, size: int, seeds: range) -> Row:
    """Compare eight merged shards with one pass."""
    (test, X), (truth, y) = (np.split(array, [TESTED]) for array in overlapping(count))

    def run(shards: int, seed: int) -> tuple[float, float]:
        classifier = CoresetClassifier(SVC(**SVM), size, shards=shards, n_jobs=-1, random_state=seed)
        return timed(partial(classifier.fit, X, y), 1)[0], classifier.score(test, truth)

    (seconds, merged), (other, whole) = (np.mean([run(k, seed) for seed in seeds], axis=0) for k in (8, 1))
    quality = f"accuracy {merged:.4f} against {whole:.4f}"
    return Row(f"fit, 8 shards, {size} points", f"{count:,} × 20", seconds, "one pass", other, quality)


def a_million_rows() -> Row:
    """Compare with a tenth of the rows, each in a process of its own."""
    with TemporaryDirectory() as folder:
        for name, array in zip("Xy", overlapping(10**6), strict=True):
            np.save(Path(folder, name), array)
        (output, peak), (tenth, _) = (peak_of(FIT_FROM_DISK, folder, str(10**n)) for n in (6, 5))
    (seconds, accuracy), (other, its) = json.loads(output), json.loads(tenth)
    quality = f"{peak:,.0f} MiB; accuracy {accuracy:.4f} against {its:.4f}"
    return Row("fit, 500 points", "1,000,000 × 20", seconds, "100,000 rows", other, quality)


def rows(large: bool) -> Iterator[Row]:
    """Yield the classifier's benchmarks. With `large`, scikit-learn's SVC takes several minutes."""
    seeds = range(FIRST_SEED, FIRST_SEED + (3 if large else 1))
    yield from few_points(seeds)
    yield shards(10_000, 56, seeds)
    yield from many_rows(10_000)
    if large:
        yield shards(100_000, 500, seeds[:1])
        yield a_million_rows()
        yield from many_rows(100_000)
