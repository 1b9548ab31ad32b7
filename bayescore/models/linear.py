"""Linear regression with known noise, whose posterior is exactly Gaussian."""

from dataclasses import dataclass

import pyro.distributions as dist
from torch import Tensor

from bayescore.models.regression import Regression


@dataclass(frozen=True)
class LinearRegression(Regression):
    """y ~ N(f, noise²)."""

    noise: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.noise < float("inf"):
            raise ValueError(f"noise must be a positive number, not {self.noise!r}.")

    def log_likelihood(self, f: Tensor, y: Tensor) -> Tensor:
        return dist.Normal(f, self.noise).log_prob(y)
