"""Sparse variational inference for a linear model that has more parameters than the coreset has rows.

Rows join in growing batches. Then, in each exchange, a batch joins and the least useful rows leave.
The work depends on the coreset's size alone: past a limit, the energy is taken on a sample of the rows.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bayescore.construct.representer_fit import Energy, Fit, pull, settle
from bayescore.construct.representer_moves import add, drop
from bayescore.models.base import LinearModel
from qsolve.kernels import Array

WIDTH = 0.3  # how far a batch typically moves the predictors
SLACK = 1.0  # limits start this much looser: a tight one on an early, central row blocks all progress
EXCHANGES = 12  # for a small coreset; a large one gets fewer, as each costs more and gains less
PRUNED = 0.15  # the share of rows dropped between two Newton steps


def rows_needed(size: int) -> int:
    """Return how many rows of the data are worth showing to `grow`."""
    return max(12_000, 60 * size)


class Search:
    """A local search over the rows of one energy."""

    def __init__(self, energy: Energy, seed: int) -> None:
        self.energy = energy
        self.random = np.random.default_rng(seed)
        self.floor, self.limits = _limits(energy.model, energy.y)
        self.tried = torch.zeros_like(energy.weights)  # how often each row was added lately

    def empty(self) -> Fit:
        """Return the fit of no rows."""
        none = self.tried[:0]
        return Fit(none.long(), none, none, self.tried[None][:0], none.view(0, 0), none, none)

    def widen(self, fit: Fit, count: int, steps: int, slack: float = 0) -> Fit:
        """Add up to `count` rows, favouring those not tried lately. Return `fit` itself if none helps."""
        width = WIDTH if len(fit.a) else 2.0
        luck = self.tried.new_tensor(self.random.normal(0, 0.1, len(self.tried)))
        wider = add(fit, self.energy, self.limits + slack, (luck - 2 * self.tried).exp(), count, width)
        if len(wider.a) == len(fit.a):
            return fit
        self.tried.mul_(0.7)[wider.rows[len(fit.a) :]] += 1
        return settle(wider, self.energy, width, steps).or_else(fit)

    def narrow(self, fit: Fit, size: int) -> Fit:
        """Drop rows, a few at a time, until `size` are left."""
        while len(fit.a) > size and fit.energy < np.inf:
            left = max(size, math.floor((1 - PRUNED) * len(fit.a)))
            fewer = drop(fit, self.energy, len(fit.a) - left, WIDTH)
            fit = settle(fewer, self.energy, WIDTH, steps=3 if left == size else 1)
        return fit

    def fill(self, fit: Fit, size: int, slack: float = 0) -> Fit:
        """Add rows, half as many again at a time, up to `size` or until they stop helping."""
        fit, idle = fit.loosened(slack), 0
        for _ in range(40):
            if len(fit.a) == size or idle == 3:
                break
            wider = self.widen(fit, min(size - len(fit.a), max(8, len(fit.a) // 2)), 3, slack)
            helped = len(wider.a) > len(fit.a) or wider.energy < fit.energy - 0.01 * abs(wider.energy)
            fit, idle = wider, 0 if helped else idle + 1
        return settle(fit.loosened(-slack), self.energy, WIDTH, steps=3) if slack and len(fit.a) else fit

    def exchange(self, fit: Fit, size: int) -> Fit:
        """Return the best fit met on a walk whose batches shrink from 70% of `size` to 10%."""
        best = fit
        for share in np.geomspace(0.7, 0.1, min(EXCHANGES, round(EXCHANGES * 100 / size))):
            wider = self.widen(fit, math.ceil((1 + share) * size) - len(fit.a), steps=2)
            spent = len(wider.a) <= size and wider.energy > fit.energy - 0.01 * abs(wider.energy)
            fit = (self.fill(wider, size, SLACK) if spent else self.narrow(wider, size)).or_else(best)
            if spent and fit.energy > best.energy - 0.01 * abs(fit.energy):
                break  # even looser limits found nothing: fewer rows than `size` do the job
            best = fit if fit.energy < best.energy else best
        return best

    def selection(self, fit: Fit) -> tuple[Array, Array]:
        """Return the rows and the weights whose mode is the fit's, after a last, exact solve."""
        fit = settle(fit, self.energy, 0.05, steps=8, tolerance=1e-5).or_else(fit)
        pulls = fit.sign * pull(self.energy.model, fit.gram @ fit.a, self.energy.y[fit.rows])
        return fit.rows.numpy(force=True), (fit.sign * fit.a / pulls.clamp(self.floor)).numpy(force=True)


@torch.no_grad()
def grow(
    model: LinearModel,
    X: Tensor,
    y: Tensor,
    weights: Tensor,
    size: int,
    seed: int,
    smaller: Sequence[int] = (),
) -> list[tuple[Array, Array]]:
    """Return the indices and weights of coresets of the rising sizes `smaller`, and last of `size`.

    The smaller ones are pruned from the last. The list is empty if no row moves the prior's mean.
    """
    search = Search(Energy(model, X, y.to(weights), weights), seed)
    fit = search.fill(search.empty(), size, SLACK)
    if not len(fit.a) or fit.energy == np.inf:
        return []
    fits = [search.fill(search.exchange(fit, size), size)]
    for fewer in reversed(smaller):
        fit = search.narrow(fits[-1], fewer).or_else(fits[-1])
        fits += [fit] if fit is not fits[-1] else []
    return [search.selection(fit) for fit in reversed(fits)]


def _limits(model: LinearModel, y: Tensor) -> tuple[float, Tensor]:
    """Return the least pull allowed, and the most that +f and −f may be for a row to have it, (2, n)."""
    labels, slots = y.unique(return_inverse=True)
    floor = model.least_pull * float(pull(model, torch.zeros_like(y), y).square().mean().sqrt())
    sign = y.new_tensor([[1], [-1]])
    position = y.new_zeros(2, len(labels))
    for stride in 10 * 0.5 ** np.arange(28):  # bisection on asinh(f)
        strong = sign * pull(model, sign * position.sinh(), labels) > floor
        position = torch.where(strong, position + stride, position - stride)
    return floor, position.sinh()[:, slots]
