"""Sparse variational inference: the rows and weights that minimise KL(p_w ‖ p_1)."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayescore.construct.pursuit import Pursuit
from bayescore.construct.representer import grow
from bayescore.construct.tangent import around_full
from bayescore.inference.declared import LinearTarget
from bayescore.inference.divergence import Reference
from bayescore.inference.sampling import Selection
from bayescore.inference.target import KEPT


def sparse_vi(full: Reference, sizes: Sequence[int], seed: int) -> Iterator[Selection]:
    """Yield the best coreset found at each size."""
    target = full.target
    if isinstance(target, LinearTarget) and sizes[-1] < target.dim:
        positions, sample = full.sample(max(KEPT // target.rows.width, 20 * sizes[-1]))
        path = grow(target.model, *sample.rows.tensors(), sample.weights, sizes[-1], seed)
        for size in sizes:
            if small := [step for step in path if len(step[0]) <= size]:
                yield positions[small[-1][0]], small[-1][1]
        return
    tangent = around_full(full, sizes[-1], np.random.default_rng([seed, 1]))
    pursuit = Pursuit(*(t.numpy(force=True) for t in tangent.vectors(tangent.log_weights)), sizes[-1] + 1)
    for size in sizes:
        pursuit.grow(size)
        chosen, weights = pursuit.selection()
        yield tangent.pool[chosen], weights
