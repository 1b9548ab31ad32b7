# Poisson regression of the class, 0 or 1, on the features.
source: bayescore.models.poisson:PoissonRegression
options:
  scale: 1.0  # the prior's standard deviation
  intercept: true
