# A normal distribution at the posterior's mode.
source: bayescore.inference.laplace:Laplace
options:
  steps: 100  # of Newton's method, at most
