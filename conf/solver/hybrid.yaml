# The SVM as QUBOs, on Leap's hybrid solver. It needs a Leap token.
defaults: [anneal, _self_]

_target_: bayescore.workflow.solvers.annealing.Hybrid
name: hybrid
bits: 3
budget: 10.0    # seconds of QPU quota for the whole run
timeout: 600.0  # seconds to wait for one job
chip: null      # a solver's name; null for the newest
