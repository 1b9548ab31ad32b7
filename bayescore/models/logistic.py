"""Logistic regression."""

import pyro.distributions as dist
from torch import Tensor

from bayescore.models.regression import Regression


class LogisticRegression(Regression):
    """y ~ Bernoulli(logits = f), for y in {0, 1}."""

    def log_likelihood(self, f: Tensor, y: Tensor) -> Tensor:
        return dist.Bernoulli(logits=f).log_prob(y.to(f))
