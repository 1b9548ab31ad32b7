"""Poisson regression."""

import pyro.distributions as dist
from torch import Tensor

from bayescore.models.regression import Regression


class PoissonRegression(Regression):
    """y ~ Poisson(exp f), for counts y."""

    def log_likelihood(self, f: Tensor, y: Tensor) -> Tensor:
        return dist.Poisson(f.exp()).log_prob(y.to(f))
