# Linear regression of the class, 0 or 1, on the features.
source: bayescore.models.linear:LinearRegression
options:
  scale: 1.0  # the prior's standard deviation
  intercept: true
  noise: 1.0
