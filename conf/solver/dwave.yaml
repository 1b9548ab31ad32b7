# The SVM as QUBOs, on a D-Wave chip if a Leap token is configured, and on the local annealer if none is.
defaults: [anneal, _self_]

_target_: bayescore.workflow.solvers.annealing.DWave
name: dwave
backend: auto         # qpu insists on a chip; local never uses one; noisy rehearses one
budget: 10.0          # seconds of QPU time for the whole run
timeout: 600.0        # seconds to wait for one job
chip: null            # a solver's name; null for the one in dwave.conf, or else the largest
chain_strength: 1.0   # a multiple of the largest pull on any variable
annealing_time: null  # microseconds a read; null for the chip's default
noise: 0.01           # backend=noisy only: control noise, where the strongest coupling is 1
