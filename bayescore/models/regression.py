"""What the built-in regressions share: their coefficients' prior and an intercept."""

from abc import ABC
from dataclasses import dataclass

import torch
from torch import Tensor

from bayescore.models.base import LinearModel


@dataclass(frozen=True)
class Coefficients:
    """Independent N(0, scale²) coefficients: one a column of X, and a last one for the intercept."""

    scale: float = 1.0
    intercept: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.scale < float("inf"):
            raise ValueError(f"The prior's scale must be a positive number, not {self.scale!r}.")

    def features(self, X: Tensor) -> Tensor:
        return torch.column_stack([X, X.new_ones(len(X))]) if self.intercept else X

    def prior_scale(self, features: Tensor) -> Tensor:
        return features.new_full(features.shape[1:], self.scale)


class Regression(Coefficients, LinearModel, ABC):
    """A generalised linear model."""
