# Logistic regression on the features.
source: bayescore.models.logistic:LogisticRegression
options:
  scale: 1.0  # the prior's standard deviation
  intercept: true
