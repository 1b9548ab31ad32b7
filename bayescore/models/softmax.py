"""Softmax regression."""

from dataclasses import dataclass, field

import pyro
import pyro.distributions as dist
from torch import Tensor

from bayescore.models.regression import Coefficients


@dataclass(frozen=True)
class SoftmaxRegression(Coefficients):
    """y ~ Categorical(logits = features·theta), for y in 0, …, classes − 1.

    The number of classes is given, not read from y, because a coreset's rows may not show them all.
    """

    classes: int = field(default=2, kw_only=True)

    def __call__(self, X: Tensor, y: Tensor) -> None:
        features = self.features(X)
        scale = self.prior_scale(features)[:, None].expand(-1, self.classes)
        theta = pyro.sample("theta", dist.Normal(0 * scale, scale).to_event(2))
        with pyro.plate("data", len(X)):
            pyro.sample("y", dist.Categorical(logits=features @ theta), obs=y)
