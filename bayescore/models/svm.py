"""The Bayesian support vector machine."""

from torch import Tensor
from torch.nn.functional import softplus

from bayescore.models.kernel import KernelModel, signs


class BayesianSVM(KernelModel):
    """A row's log-factor is minus C times its hinge loss, smoothed over `tau`. The mode is the SVM."""

    tau = 0.1

    def log_likelihood(self, f: Tensor, y: Tensor) -> Tensor:
        return -self.C * softplus(1 - signs(y) * f, beta=1 / self.tau, threshold=36)
