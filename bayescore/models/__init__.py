"""Built-in Pyro models of (X, y), one a file."""

from bayescore.models.base import LinearModel
from bayescore.models.kernel import KernelModel
from bayescore.models.linear import LinearRegression
from bayescore.models.logistic import LogisticRegression
from bayescore.models.ls_svm import BayesianLeastSquaresSVM
from bayescore.models.poisson import PoissonRegression
from bayescore.models.softmax import SoftmaxRegression
from bayescore.models.svm import BayesianSVM

__all__ = [
    "BayesianLeastSquaresSVM",
    "BayesianSVM",
    "KernelModel",
    "LinearModel",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegression",
    "SoftmaxRegression",
]
