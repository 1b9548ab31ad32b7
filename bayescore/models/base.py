"""Pyro models that declare a linear predictor, and so get the faster algebra."""

from abc import ABC, abstractmethod

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor


class LinearModel(ABC):
    """A Pyro model of (X, y) whose likelihood sees its parameters only through `features(X) @ theta`.

    A subclass writes `log_likelihood`. Every derivative is taken from it by autograd.

    Attributes:
        least_pull: The least slope of a row's log-likelihood, as a share of the typical one, with which it
            may join a coreset that has fewer rows than parameters. A weaker row would need a huge weight.
    """

    least_pull = 0.01

    def features(self, X: Tensor) -> Tensor:
        """Return each row's features, (n, D). A row's features must not depend on the other rows."""
        return X

    def prior_scale(self, features: Tensor) -> Tensor:
        """Return the standard deviations of theta's independent, centred normal prior, (D,)."""
        return features.new_ones(features.shape[1])

    def gram(self, A: Tensor, B: Tensor) -> Tensor:
        """Return the prior covariance of the predictor between the rows of A and of B, (a, b)."""
        left, right = self.features(A), self.features(B)
        return (left * self.prior_scale(left) ** 2) @ right.T

    @abstractmethod
    def log_likelihood(self, f: Tensor, y: Tensor) -> Tensor:
        """Return each row's log-factor, (..., n), at predictors f, (..., n). It must be concave in f."""

    def __call__(self, X: Tensor, y: Tensor) -> None:
        features = self.features(X)
        scale = self.prior_scale(features)
        theta = pyro.sample("theta", dist.Normal(torch.zeros_like(scale), scale).to_event(1))
        with pyro.plate("data", len(X)):
            pyro.factor("y", self.log_likelihood(features @ theta, y))
