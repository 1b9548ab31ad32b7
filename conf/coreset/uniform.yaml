# Baseline: a uniform subset, with equal weights.
method: uniform
