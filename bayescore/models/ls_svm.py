"""The Bayesian least-squares support vector machine."""

from torch import Tensor

from bayescore.models.kernel import KernelModel, signs


class BayesianLeastSquaresSVM(KernelModel):
    """A row's log-factor is −½·C·(y − f)², with y = ±1. The mode is the least-squares SVM."""

    def log_likelihood(self, f: Tensor, y: Tensor) -> Tensor:
        return -0.5 * self.C * (signs(y) - f) ** 2
