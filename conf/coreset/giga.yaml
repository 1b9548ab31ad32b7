# Baseline: greedy iterative geodesic ascent.
method: giga
