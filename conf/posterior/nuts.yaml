# Draws from the posterior itself. Slow, so best kept for models with few parameters.
source: bayescore.inference.nuts:NUTS
options:
  draws: 512
  warmup: 100
