# A variational fit, with one of Pyro's autoguides.
source: bayescore.inference.svi:SVI
options:
  guide: AutoMultivariateNormal
  steps: 300
  particles: 16
  learning_rate: 0.1
