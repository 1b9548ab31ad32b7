"""A weighted SVM trained through QUBOs, as a scikit-learn classifier."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from qsolve.estimator import PairFit, PairwiseSVC
from qsolve.kernels import Array
from qsolve.qubo.dual import Dual
from qsolve.qubo.problem import Problem, encode
from qsolve.qubo.refinement import refine, working_sets
from qsolve.qubo.sampling import Source, capacity_of, require

MAX_ROWS = 4000  # of one pair: a round holds several dense m×m matrices
METHODS = ("refine", "one_shot", "paper")


class Effort(NamedTuple):
    """What each QUBO is given."""

    bits: int
    num_reads: int
    num_sweeps: int


LOCAL, SAMPLER, ONE_SHOT = Effort(8, 4, 10), Effort(2, 20, 100), Effort(3, 100, 500)


@dataclass(frozen=True, eq=False)
class Annealed:
    """How one pair was solved.

    Attributes:
        alpha: The multipliers, (m,).
        gaps: The relative duality gap after each round.
        energies: The sampled energies of each QUBO, ascending.
        problems: The QUBOs themselves, if `keep_qubos` asked for them.
    """

    alpha: Array
    gaps: list[float]
    energies: list[Array]
    problems: list[Problem] | None

    @property
    def gap(self) -> float:
        """The relative duality gap of `alpha`."""
        return min(self.gaps)


class AnnealingSVC(PairwiseSVC):
    """A weighted SVM whose dual is solved by sampling QUBOs.

    Args:
        C, kernel, gamma, degree, coef0, class_weight, random_state: As in scikit-learn's `SVC`.
        sampler: Any dimod sampler, or None for the local annealer. Clones share it.
        max_rounds: The most rounds of refinement. A round samples one QUBO for each working set.
        tol: Refinement stops at this relative duality gap.
        method: "refine"; "one_shot", a single QUBO over [0, C·weight]; or "paper", the published single
            QUBO, whose digits are worth base^k whatever C and the weights are.
        bits, num_reads, num_sweeps: For each QUBO. None suits them to the method and the sampler.
        capacity: The most binary variables in a QUBO. The sampler's `largest_clique_size` also holds.
        base, penalty, best_reads: A single QUBO's encoding, and how many of its reads are averaged.
        keep_qubos: Keep every QUBO in `records_`.

    Attributes:
        records_: An `Annealed` for each pair of classes.
    """

    loss = "hinge"
    records_: list[Annealed]
    n_iter_: int

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        sampler: Any = None,
        max_rounds: int = 40,
        tol: float = 1e-5,
        method: str = "refine",
        bits: int | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        capacity: int | None = None,
        base: float = 2,
        penalty: float = 1.0,
        best_reads: int = 20,
        keep_qubos: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.sampler = sampler
        self.max_rounds = max_rounds
        self.tol = tol
        self.method = method
        self.bits = bits
        self.num_reads = num_reads
        self.num_sweeps = num_sweeps
        self.capacity = capacity
        self.base = base
        self.penalty = penalty
        self.best_reads = best_reads
        self.keep_qubos = keep_qubos
        self.random_state = random_state

    def __sklearn_clone__(self) -> Self:
        """Share the sampler, which may hold a live connection that cannot be copied."""
        settings = self.get_params(deep=False)
        return type(self)(**{k: v if k == "sampler" else clone(v, safe=False) for k, v in settings.items()})

    def plan(self, sizes: Sequence[int]) -> None:
        """Refuse pairs with these numbers of rows if they fit neither the sampler nor its budget."""
        self._check()
        if max(sizes) > MAX_ROWS:
            raise ValueError(
                f"A pair of classes has {max(sizes):,} rows, and AnnealingSVC takes {MAX_ROWS:,}. "
                "Train it on a smaller coreset."
            )
        (bits, reads, _), capacity = self._effort(), self._capacity()
        least = bits if self.method == "refine" else bits * max(sizes)
        if capacity is not None and least > capacity:
            raise ValueError(
                f"method={self.method} needs {least} binary variables in a QUBO, but the sampler holds "
                f"{capacity}. Use fewer bits or rows, or method=refine, which splits the problem."
            )
        if self.method == "refine":
            sets = [len(members) for size in sizes for members in working_sets(size, bits, capacity)]
            qubos = [bits * moves for moves in sets] * self.max_rounds
        else:
            qubos = [bits * size for size in sizes]
        require(self.sampler, qubos, reads)

    def _solve(self, gram: Array, y: Array, upper: Array, seed: int) -> PairFit:
        bits, reads, sweeps = self._effort()
        source = Source(
            self.sampler, reads, sweeps, np.random.default_rng(seed), [] if self.keep_qubos else None
        )
        if self.method == "paper":
            upper = np.full(len(y), (float(self.base) ** np.arange(bits)).sum())
        dual = Dual(gram, y, upper)
        if self.method == "refine":
            beta, gaps = refine(dual, source, bits, self._capacity(), self.max_rounds, self.tol)
            bias = dual.bias(beta)
            if min(gaps) > self.tol:
                message = f"The duality gap is above {self.tol:g} after {self.max_rounds} rounds."
                warnings.warn(f"{message} Raise max_rounds or num_reads.", ConvergenceWarning, stacklevel=2)
        else:
            problem = encode(gram, y, upper, bits, self.base, self.penalty)
            beta = y * source.draw(problem).x[: self.best_reads].mean(axis=0)
            bias, gaps = dual.mean_bias(beta), [dual.gap(beta)]
        return PairFit(beta, bias, len(gaps), Annealed(y * beta, gaps, source.energies, source.problems))

    def _effort(self) -> Effort:
        usual = ONE_SHOT if self.method != "refine" else LOCAL if self.sampler is None else SAMPLER
        return Effort(*(getattr(self, name) or value for name, value in usual._asdict().items()))

    def _capacity(self) -> int | None:
        return min((size for size in (self.capacity, capacity_of(self.sampler)) if size), default=None)

    def _check(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"Unknown method {self.method!r}. Choose one of {', '.join(METHODS)}.")
        if self.sampler is not None and (
            isinstance(self.sampler, type) or not hasattr(self.sampler, "sample")
        ):
            raise ValueError(
                f"sampler must be an instance of a dimod sampler, or None, not {self.sampler!r}."
            )
        if self.kernel == "poly" and self.coef0 < 0:
            raise ValueError("The dual needs a positive semidefinite kernel. Use a coef0 of 0 or more.")
        if not isinstance(self.tol, Real) or not self.tol >= 0:
            raise ValueError(f"tol must be zero or more, not {self.tol!r}.")
        optional = [name for name in (*Effort._fields, "capacity") if getattr(self, name) is not None]
        for name in ("max_rounds", "best_reads", *optional):
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < 1:
                raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}.")
