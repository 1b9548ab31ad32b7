# Baseline: greedy iterative geodesic ascent.
source: bayescore.construct.giga:giga
