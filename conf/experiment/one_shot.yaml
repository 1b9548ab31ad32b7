# @package _global_
# A single QUBO whose digits span each row's own box, [0, C·weight], with no refinement.
solver:
  method: one_shot
  bits: 3
  base: 2
  penalty: 1.0
  best_reads: 20
