"""The faster algebra for a model that declares a linear predictor."""

import math
from dataclasses import replace
from typing import TypeGuard

import pyro
import torch
from torch import Tensor

from bayescore.inference.rows import Rows, spans
from bayescore.inference.target import KEPT, WORKSPACE, Block, Model, Target
from bayescore.models.base import LinearModel
from qsolve.kernels import Array

FLAT = 1e-9  # rows that add less than this share of the prior's precision stay out of the Hessian
NEARLY_FLAT = 1e-2  # the same for a Newton step, which only has to point the right way


def is_declared(model: Model) -> TypeGuard[LinearModel]:
    """Tell whether the model's Pyro program is the one that `LinearModel` declares."""
    return isinstance(model, LinearModel) and type(model).__call__ is LinearModel.__call__


class LinearTarget(Target):
    """The posterior of a `LinearModel`, in θ = theta / prior scale, so that the prior is N(0, I)."""

    def __init__(self, model: LinearModel, rows: Rows, weights: Array) -> None:
        if len(rows.arrays) != 2 or rows.arrays[0].ndim != 2 or rows.arrays[1].ndim != 1:
            shapes = ", ".join(str(array.shape) for array in rows.arrays)
            raise ValueError(f"{type(model).__name__} takes X, (n, d), and y, (n,), but was given {shapes}.")
        super().__init__(replace(rows, dtypes=(torch.float64, torch.float64)), weights)
        self.model = model
        X, _ = self.rows[self._probe()[0][::8]].tensors()
        features = model.features(X).double()
        self.scale = model.prior_scale(features).detach().double()
        self.dim = features.shape[1]
        part = model.features(X[:2]).double()
        tolerance = 1e-5 * float(features.abs().max())
        if not torch.allclose(part, features[:2], atol=tolerance) or not torch.allclose(
            model.prior_scale(part).double(), self.scale
        ):
            raise ValueError(
                f"{type(model).__name__}'s features or prior change on a subset of the rows, so a coreset "
                "cannot stand in for them. Centre and scale X before passing it in."
            )
        for span in spans(len(rows), WORKSPACE):
            y = torch.as_tensor(rows.arrays[1][rows.index[span]].astype(float))
            with pyro.validation_enabled(True):
                self._check_finite("y", model.log_likelihood(torch.zeros_like(y), y), span)

    def _prepare(self, rows: Rows) -> Block:
        X, y = rows.tensors()
        features = self.model.features(X).detach() * self.scale
        return features, y, torch.linalg.vector_norm(features, dim=1).square()

    def _terms(self, theta: Tensor, block: Block) -> tuple[Tensor, Tensor]:
        features, y, _ = block
        prior = -0.5 * (theta.square().sum(1) + self.dim * math.log(2 * math.pi))
        return prior, self.model.log_likelihood(theta @ features.T, y)

    def _pull(self, f: Tensor, y: Tensor, graph: bool = False) -> Tensor:
        """Return the slope of each row's log-likelihood in its predictor."""
        with torch.enable_grad():
            f = f if f.requires_grad else f.detach().requires_grad_()
            return torch.autograd.grad(self.model.log_likelihood(f, y).sum(), f, create_graph=graph)[0]

    def _derivatives(
        self, theta: Tensor, block: Block, weights: Tensor, prior: bool, graph: bool
    ) -> tuple[Tensor, Tensor]:
        features, y, variance = block
        with torch.enable_grad():
            f = (features @ theta).requires_grad_()
            pull = self._pull(f, y, graph=True)
            bend = torch.autograd.grad(pull.sum(), f, create_graph=graph)[0] if pull.requires_grad else 0 * f
        curvature = -weights * bend
        gradient = (weights * pull) @ features - prior * theta
        if not graph:
            curved = (curvature * variance > FLAT).nonzero()[:, 0]
            gradient, features, curvature = gradient.detach(), features[curved], curvature[curved].detach()
        precision = (features.T * curvature) @ features
        precision.diagonal().add_(float(prior))
        return gradient, precision

    def _row_gradients(self, theta: Tensor, block: Block) -> Tensor:
        features, y, _ = block
        return features * self._pull(features @ theta, y)[:, None]

    def newton_step(self, theta: Tensor, previous: Tensor | None) -> tuple[Tensor, Tensor]:
        """Average each row's curvature over the distance that it last moved, and solve in the smaller space.

        At a sharp hinge the curvature at a point says nothing about the next step, and plain Newton crawls.
        """
        if len(self) * max(self.dim, self.rows.width) > KEPT:
            return super().newton_step(theta, previous)
        next(self._blocks())
        assert self._kept is not None
        features, y, variance = self._kept
        if previous is None:
            f, width = features @ theta, theta.new_tensor(1.0)
        else:
            f, moved = torch.stack([theta, previous]) @ features.T
            width = (SPREAD * moved.abs().mean()).clamp(1e-5, 1.0)
        below, pull, above = self._pull(f + width * f.new_tensor([[-1], [0], [1]]), y) * self.weights
        gradient, curvature = pull @ features - theta, (below - above) / (2 * width)
        curved = (curvature * variance > NEARLY_FLAT).nonzero()[:, 0]
        if len(curved) >= self.dim and len(self) < 2 * len(curved):
            root = features * curvature.clamp(0).sqrt()[:, None]
        else:
            root = features.index_select(0, curved).mul_(curvature[curved].sqrt()[:, None])
        if len(root) >= self.dim:
            return gradient, _solve_ridge(root.T @ root, gradient)
        return gradient, gradient - _solve_ridge(root @ root.T, root @ gradient) @ root


SPREAD = 1.0


def _solve_ridge(gram: Tensor, right: Tensor) -> Tensor:
    gram.diagonal().mul_(1 + 1e-14).add_(1)
    factor = torch.linalg.cholesky_ex(gram)[0]
    half = torch.linalg.solve_triangular(factor, right[:, None], upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]
