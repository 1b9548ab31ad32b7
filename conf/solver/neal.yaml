# The SVM as QUBOs, on D-Wave's simulated annealer.
defaults: [anneal, _self_]

_target_: bayescore.workflow.solvers.annealing.Neal
name: neal
