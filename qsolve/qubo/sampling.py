"""One way to draw from the local annealer or from any dimod sampler."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qsolve import qubo
from qsolve.kernels import Array
from qsolve.ledger import BudgetError
from qsolve.qubo.annealer import anneal_states
from qsolve.qubo.problem import Problem


class Reads(NamedTuple):
    """One QUBO's samples, lowest energy first and repeated as often as they occurred.

    Attributes:
        x: (reads, m).
        energies: (reads,).
    """

    x: Array
    energies: Array


@dataclass
class Source:
    """Samples problems, and keeps account of them.

    Attributes:
        sampler: A dimod sampler, or None for the local annealer.
        problems: Every problem so far, or None to keep none.
        energies: Each problem's sampled energies.
    """

    sampler: Any
    num_reads: int
    num_sweeps: int
    rng: np.random.Generator
    problems: list[Problem] | None = None
    energies: list[Array] = field(default_factory=list)

    def draw(self, problem: Problem) -> Reads:
        """Sample `problem` once."""
        seed = int(self.rng.integers(2**31 - 1))
        if self.sampler is None:
            x = problem.values(anneal_states(problem, self.num_reads, self.num_sweeps, seed))
        else:
            offered = {"num_reads": self.num_reads, "num_sweeps": self.num_sweeps, "seed": seed}
            options = {name: value for name, value in offered.items() if name in self.sampler.parameters}
            samples = self.sampler.sample(problem.bqm, **options)
            if not len(samples):
                raise ValueError(f"{type(self.sampler).__name__} returned no samples.")
            x = np.repeat(problem.decode(samples), samples.record.num_occurrences, axis=0)
        energies = problem.energy(x)
        order = np.argsort(energies, kind="stable")
        self.energies.append(energies[order])
        if self.problems is not None:
            self.problems.append(problem)
        return Reads(x[order], energies[order])


def layers(sampler: Any) -> list[Any]:
    """Return a sampler and those that it wraps, outermost first."""
    return [sampler, *(layer for child in getattr(sampler, "children", ()) for layer in layers(child))]


def capacity_of(sampler: Any) -> int | None:
    """Return the most fully coupled variables that a sampler takes, or None if it states no limit."""
    sizes = (getattr(layer, "largest_clique_size", None) for layer in layers(sampler))
    return min((size for size in sizes if size is not None), default=None)


def require(sampler: Any, qubos: Sequence[int], num_reads: int) -> None:
    """Refuse QUBOs of these sizes if they could exceed a paid sampler's budget.

    Ocean's own clique and hybrid samplers have none, so they are held to the default.
    """
    ocean = sys.modules.get("dwave.system")  # not loaded unless the sampler could be one of its own
    for layer in layers(sampler):
        if hasattr(layer, "require"):
            layer.require(qubos, num_reads)
        elif ocean and isinstance(layer, ocean.DWaveCliqueSampler | ocean.LeapHybridSampler):
            if not hasattr(getattr(layer, "child", layer), "client"):  # Ocean's mock chip costs nothing
                continue
            handle = qubo.QPU if isinstance(layer, ocean.DWaveCliqueSampler) else qubo.Hybrid
            try:
                handle.around(layer).require(qubos, num_reads)
            except BudgetError as error:
                advice = f"To set one, pass qsolve.qubo.{handle.__name__}(Ledger(seconds)) as the sampler."
                raise BudgetError(f"{error} {advice}") from None
