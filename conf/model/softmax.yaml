# Softmax regression on the features.
source: bayescore.models.softmax:SoftmaxRegression
options:
  scale: 1.0  # the prior's standard deviation
  intercept: true
