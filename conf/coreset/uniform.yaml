# Baseline: a uniform subset, with equal weights.
source: bayescore.construct.uniform:uniform
