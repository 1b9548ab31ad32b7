"""The local annealer beside tuned neal and OpenJij, and `AnnealingSVC` beside neal and libsvm.

Time to target is the CPU time to come within 1% of the best known energy with 99% confidence, from random
starts. Each annealer takes the best of its schedules, and a call's fixed costs are left out.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from itertools import product
from typing import Any, NamedTuple

import dimod
import numpy as np
from neal import SimulatedAnnealingSampler
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from bayescore import CoresetClassifier
from bayescore.data.features import Features
from bayescore.data.sources import IndianPines
from experiments.benchmarks.harness import Row, timed
from qsolve import AnnealingSVC, Kernel
from qsolve.kernels import Array
from qsolve.qubo import NoisySampler, Problem, anneal, encode

PAPER = {(1, 2): 79, (2, 3): 56, (3, 4): 33, (4, 5): 41, (5, 6): 41, (6, 7): 125}
HARD = {56: (2, 3), 125: (10, 11), 500: (2, 11)}
BETAS = ((0.3, 40), (1, 40), (1, 200))  # over 1 + penalty; the best of a wider search on the 56 points
Reader = Callable[[int], dimod.SampleSet]


class Case(NamedTuple):
    """A coreset of two Indian Pines classes, and the other half of their pixels."""

    name: str
    X: Array
    y: Array
    weights: Array
    test: Array
    svm: dict[str, Any]

    def fit(self, **options: Any) -> AnnealingSVC:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return AnnealingSVC(**self.svm, **options, random_state=0).fit(self.X, self.y, self.weights)

    def exact(self) -> SVC:
        return SVC(**self.svm).fit(self.X, self.y, self.weights)

    def quality(self, model: AnnealingSVC) -> str:
        agreement = np.mean(model.predict(self.test) == self.exact().predict(self.test))
        return f"{agreement:.2%} agreement, gap {model.records_[0].gap:.0e} in {model.n_iter_} rounds"


@cache
def coreset(pair: tuple[int, int], size: int, components: int, C: float, seed: int = 0) -> Case:
    """Return the default model's coreset of half of a pair's pixels, filled up to `size` at weight 1."""
    data = IndianPines(classes=list(pair)).load()
    X, test, y, _ = train_test_split(data.X, data.y, test_size=0.5, stratify=data.y, random_state=seed)
    project, svm = Features(components=components).fit(X), {"C": C, "gamma": 1 / components}
    chosen = CoresetClassifier(SVC(**svm), size=size, random_state=seed).select(project(X), y)[pair]
    spare = np.setdiff1d(np.arange(len(y)), chosen.indices)[: size - len(chosen)]
    rows, weights = np.r_[chosen.indices, spare], np.r_[chosen.weights, np.ones(len(spare))]
    name = f"{set(pair)}, {len(rows)} points, {components} components, C={C:g}"
    return Case(name, project(X)[rows], y[rows], weights, project(test), svm)


def trial(read: Reader, problem: Problem, seconds: float) -> tuple[float, Array]:
    """Return the CPU seconds of one more read, and the energies of about `seconds` of reads."""

    def cpu(reads: int) -> tuple[float, dimod.SampleSet]:
        start = time.process_time()
        samples = read(reads)
        return time.process_time() - start, samples

    fixed, reads = cpu(1)[0], 4
    while (run := cpu(reads))[0] - fixed < max(seconds, fixed) / 2:
        reads *= 4 if run[0] - fixed < seconds / 4 else 2
    return (run[0] - fixed) / (reads - 1), problem.energy(problem.decode(run[1]))


def time_to_target(trials: list[tuple[float, Array]], best: float) -> tuple[float, bool]:
    """Return the least time over schedules, and whether any arrived; if none did, a 95% lower bound."""
    hits = [np.mean(energies <= 0.99 * best) for _, energies in trials]
    times = [
        seconds * np.log(0.01) / np.log(max(1 - hit, 0.01) if hit else 0.05 ** (1 / len(energies)))
        for hit, (seconds, energies) in zip(hits, trials, strict=True)
        if hit or not any(hits)
    ]
    return min(times), any(hits)


def peers(problem: Problem, penalty: float) -> Iterator[tuple[str, list[Reader]]]:
    """Yield each peer's schedules, which start hot enough for the heaviest row."""
    heaviest = (problem.high.max() / 7) ** 2
    grid = [
        (sweeps, hot / (1 + penalty) / heaviest, cold / (1 + penalty))
        for sweeps, (hot, cold) in product((300, 3000), BETAS)
    ]

    def neal(sweeps: int, hot: float, cold: float, reads: int) -> dimod.SampleSet:
        sampler = SimulatedAnnealingSampler()
        return sampler.sample(problem.bqm, num_reads=reads, num_sweeps=sweeps, beta_range=(hot, cold))

    def openjij(sweeps: int, hot: float, cold: float, reads: int) -> dimod.SampleSet:
        return dense.sample(model, hot, cold, num_sweeps=sweeps, num_reads=reads, sparse=False)

    yield "tuned neal", [partial(neal, *schedule) for schedule in grid]
    if find_spec("openjij"):
        from openjij import BinaryQuadraticModel, SASampler

        dense, bqm = SASampler(), problem.bqm
        model = BinaryQuadraticModel(dict(bqm.linear), dict(bqm.quadratic), "BINARY", sparse=False)
    yield "tuned OpenJij", [partial(openjij, *schedule) for schedule in grid if find_spec("openjij")]


def race(case: Case, penalty: float, weighted: bool) -> Iterator[Row]:
    """Compare the annealers on one 3-bit QUBO: eq. 12's, or with the coreset's weights scaled to mean 1."""
    upper = 7 * case.weights / case.weights.mean() if weighted else 7
    signs = np.where(case.y == case.y.max(), 1, -1)
    problem = encode(Kernel("rbf", case.svm["gamma"])(case.X), signs, upper, penalty=penalty)
    long = anneal(problem, 10, patient := 5000 if weighted else 200, seed=1).record.energy
    sweeps = (2, 3, 4, 6, 10, 20, 50, 200)
    ours = [trial(partial(anneal, problem, num_sweeps=count, seed=0), problem, 0.05) for count in sweeps]
    known = min(long.min(), *(energies.min() for _, energies in ours))
    patience = np.clip(700 * time_to_target(ours, known)[0], 0.3, 12)  # enough for a telling bound
    for peer, schedules in peers(problem, penalty):
        theirs = [trial(read, problem, patience) for read in schedules]
        best = min([known, *(energies.min() for _, energies in theirs)])
        quality = f"{np.mean(long <= 0.999 * best):.0%} of {patient:,}-sweep reads within 0.1%"
        seconds, arrived = time_to_target(theirs, best) if theirs else (None, True)
        if not arrived:
            closest = 1 - min(energies.min() for _, energies in theirs) / best
            quality += f"; the peer came no nearer than {closest:.1%}, so its time is a lower bound"
        name = f"{len(signs)} points, penalty {penalty:g}, {'weighted' if weighted else 'unweighted'}"
        yield Row("anneal: time to 1%", name, time_to_target(ours, best)[0], peer, seconds, quality)


def fits(case: Case, noisy: bool) -> Iterator[Row]:
    """Compare whole fits: the local annealer beside neal under a chip's capacity, and beside libsvm."""
    seconds, model = timed(case.fit)
    theirs, other = timed(partial(case.fit, sampler=SimulatedAnnealingSampler(), capacity=106), 1)
    quality = f"{case.quality(model)}; neal: {case.quality(other)}"
    yield Row("AnnealingSVC.fit", case.name, seconds, "the same on neal, 106 variables", theirs, quality)
    if noisy:
        control = case.fit(sampler=dimod.RandomSampler(), max_rounds=other.n_iter_)
        quality = f"random samples: {case.quality(control)}"
        yield Row("AnnealingSVC.fit", case.name, seconds, "libsvm, not a QUBO", timed(case.exact)[0], quality)
        seconds, model = timed(partial(case.fit, sampler=NoisySampler()), 1)
        yield Row("fit with noise 0.01", case.name, seconds, "neal, no noise", theirs, case.quality(model))


def rows(large: bool) -> Iterator[Row]:
    """Yield the annealing benchmarks."""
    for size in HARD if large else (56,):
        case = coreset(HARD[size], size, 10, 10)
        for weighted, penalty in product((False, True) if large else (False,), (1, 5)):
            yield from race(case, penalty, weighted)
        yield from fits(case, noisy=True)
    for pair in PAPER if large else [(2, 3)]:
        yield from fits(coreset(pair, PAPER[pair], 2, 100), noisy=False)
