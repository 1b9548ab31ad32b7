"""The Bayesian support vector machine."""

from torch import Tensor
from torch.nn.functional import softplus

from bayescore.models.kernel import KernelModel, signs


class BayesianSVM(KernelModel):
    """A row's log-factor is minus C times its hinge loss, smoothed over `tau`. The mode is the SVM."""

    tau = 0.05  # a wider one transfers worse to the exact hinge, and a narrower one is harder to search

    def log_likelihood(self, f: Tensor, y: Tensor) -> Tensor:
        return -self.C * softplus(1 - signs(y) * f, beta=1 / self.tau, threshold=36)
