"""The best weights for a given set of rows, when there are fewer rows than parameters.

A sharp posterior's KL is, to leading order, the full data's energy at the coreset's mode. For a linear
model that mode is f = Σ a[i]·gram(x[i], ·) with a[i] = w[i]·pull[i], where a row's pull is the slope of
its log-likelihood. So we minimise the energy over a, in which it is convex, and read w off afterwards.
Weights are positive and finite as long as each row's pull keeps the sign of its a and stays above a
floor. For a concave log-likelihood, those are linear constraints on a.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from bayescore.models.base import LinearModel

STEPS = (1.0, 0.7, 0.5, 0.35, 0.2, 0.1, 0.03, 0.01, 1e-3)  # line search
SKETCH = 8  # rows sampled for a Hessian, for each of its own rows


class Energy:
    """The negative log-likelihood of weighted rows, as a function of their predictors f, (n,)."""

    def __init__(self, model: LinearModel, X: Tensor, y: Tensor, weights: Tensor) -> None:
        self.model, self.X, self.y, self.weights = model, X, y, weights

    def __call__(self, f: Tensor) -> Tensor:
        return -self.model.log_likelihood(f, self.y) @ self.weights

    def slopes(self, f: Tensor, width: float) -> tuple[Tensor, Tensor]:
        """Return each row's weighted pull, and its weighted curvature averaged over f ± width."""
        below, at, above = pull(self.model, f + f.new_tensor([[-width], [0], [width]]), self.y) * self.weights
        return at, (below - above) / (2 * width)


def pull(model: LinearModel, f: Tensor, y: Tensor) -> Tensor:
    """Return the slope of each row's log-likelihood in its predictor, by autograd."""
    with torch.enable_grad():
        f = f.detach().requires_grad_()
        return torch.autograd.grad(model.log_likelihood(f, y).sum(), f)[0]


def thin(mass: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Return at most `most` positions and their new masses, whose sums estimate those of `mass`, (n,).

    Heavy entries are kept as they are, and the rest are sampled systematically, in proportion to mass.
    """
    unit = 1e-3 * float(mass.mean()) + 1e-300  # the mass of a sampled entry
    for _ in range(20):
        chance = (mass / unit).clamp(0, 1)
        sure = int((chance == 1).sum())
        if (count := float(chance.sum())) <= most:
            break
        unit *= max(count / most, (count - sure) / max(most - sure, 1) if sure < most else 2, 1.02)
    kept = (chance.cumsum(0) + 0.5).floor().diff(prepend=mass.new_zeros(1)).nonzero()[:, 0]
    return kept, mass[kept].clamp(unit)


@dataclass(frozen=True)
class Fit:
    """A mode that m rows can reach, and its energy on n rows.

    Attributes:
        rows: The chosen rows, (m,).
        sign: The direction in which each pulls, (m,).
        limit: The most that sign·f may be at each, (m,).
        columns: Their covariances with the n rows, (m, n).
        gram: Their covariances with each other, (m, m).
        a: The coefficients, (m,).
        price: The Lagrange multiplier of each limit, (m,).
        energy: The negative log joint of the n rows at the mode, up to a constant.
    """

    rows: Tensor
    sign: Tensor
    limit: Tensor
    columns: Tensor
    gram: Tensor
    a: Tensor
    price: Tensor
    energy: float = np.inf

    def or_else(self, other: "Fit") -> "Fit":
        """Return this fit if it has rows and meets its constraints, and otherwise `other`."""
        return self if len(self.a) and self.energy < np.inf else other

    def loosened(self, slack: float) -> "Fit":
        """Return the fit with its limits moved out by `slack`."""
        return replace(self, limit=self.limit + slack)

    def keep(self, kept: Tensor) -> "Fit":
        """Return the fit of the rows at positions `kept`, whose energy is not known yet."""
        vectors = (self.rows, self.sign, self.limit, self.columns)
        gram = self.gram[kept][:, kept]
        return Fit(*(vector[kept] for vector in vectors), gram, self.a[kept], self.price[kept])

    def hessian(self, curvature: Tensor) -> Tensor:
        """Return the energy's Hessian in a, (m, m), given each of the n rows' curvature."""
        curved, curvature = thin(curvature, max(768, SKETCH * len(self.a)))
        scaled = self.columns.index_select(1, curved).mul_(curvature.sqrt())
        return steady(torch.addmm(self.gram, scaled, scaled.T))


def steady(matrix: Tensor) -> Tensor:
    """Raise a positive semi-definite matrix's diagonal above its rounding errors, in place."""
    matrix.diagonal().mul_(1 + 1e-12).add_(1e-300)
    return matrix


def settle(fit: Fit, energy: Energy, width: float, steps: int, tolerance: float = 1e-3) -> Fit:
    """Minimise the energy over the coefficients, by Newton steps that respect the constraints.

    Rows whose coefficient ends at zero leave. The energy is infinite if the constraints cannot be met.

    Args:
        width: How far the predictors are expected to move. Curvature is averaged over that distance.
        tolerance: Stop at a step that gains less than this share of the energy.
    """
    f = fit.a @ fit.columns
    lengths = f.new_tensor(STEPS)
    bounds = torch.cat([torch.diag(-fit.sign), fit.sign[:, None] * fit.gram])
    a, price, value = fit.a, fit.price, np.inf
    for _ in range(steps):
        pulls, curvature = energy.slopes(f, width)
        own = fit.gram @ a
        room = torch.cat([fit.sign * a, fit.limit - fit.sign * own])
        solution = constrained_step(fit.hessian(curvature), own - fit.columns @ pulls, bounds, room)
        if solution is None:
            return replace(fit, energy=np.inf)
        step, prices = solution
        change = step @ fit.columns
        feasible = value < np.inf or bool(room.min() > -1e-9)
        tried = lengths if feasible else lengths[:1]  # only a whole step restores the constraints
        prior = 0.5 * a @ own + tried * (step @ own) + 0.5 * tried**2 * (step @ fit.gram @ step)
        lowest, best = (prior + energy(f + tried[:, None] * change)).nan_to_num(np.inf).min(0)
        gain, length = value - float(lowest), STEPS[int(best)]
        if gain < 0 and width < 1e-3:
            break
        if gain >= 0:
            a, f, price, value = a + length * step, f + length * change, prices[len(a) :], float(lowest)
            if length == 1:
                a = a.masked_fill(prices[: len(a)] > 0, 0)
        if 0 <= gain < tolerance * abs(value):
            break
        moved = float((change**2 @ curvature / curvature.sum().clamp(1e-300)).sqrt()) or float(change.std())
        width = max(moved * length, 1e-4) if gain >= 0 else width / 10
    fit, kept = replace(fit, a=a, price=price), (fit.sign * a > 0).nonzero()[:, 0]
    return replace(fit if len(kept) == len(a) else fit.keep(kept), energy=value)


def constrained_step(H: Tensor, g: Tensor, A: Tensor, room: Tensor) -> tuple[Tensor, Tensor] | None:
    """Return the d that minimises ½dᵀHd + gᵀd with A·d ≤ room and its multipliers, or None if there is none.

    In the coordinates z = Lᵀd + L⁻¹g, with H = LLᵀ, this is the shortest z in a polytope, which is one
    non-negative least-squares solve (Lawson and Hanson's least-distance programming).
    """
    L, failed = torch.linalg.cholesky_ex(H)
    if failed:
        return None
    whitened = torch.linalg.solve_triangular(L, torch.column_stack([A.T, g]), upper=False)
    normals, shift = whitened[:, :-1], whitened[:, -1]
    norms = normals.norm(dim=0).clamp(1e-300)
    normals = normals / norms
    excess = -(room / norms + shift @ normals)
    multipliers = torch.zeros_like(room)
    if (scale := float(excess.max())) > 0:
        system = torch.vstack([normals, excess / scale]).cpu().numpy()
        solution, residual = nnls(system, np.eye(1, len(system), len(system) - 1)[0], maxiter=50 * len(room))
        if residual < 1e-6:
            return None
        multipliers = room.new_tensor(solution) * (scale / residual**2)
    step = torch.linalg.solve_triangular(L.T, -(normals @ multipliers + shift)[:, None], upper=True)
    return step[:, 0], multipliers / norms
