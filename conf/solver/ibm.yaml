# The weighted least-squares SVM on an IBM device, which takes a coreset of 3 to 15 points.
defaults: [hhl, _self_]

_target_: bayescore.workflow.solvers.hhl.IBM
name: ibm
backend: null  # a device such as ibm_fez; null for the least busy; a fake rehearses in the client's local mode
shots: 20000   # about 8 s of device time
max_rounds: 1
budget: 10.0   # seconds of device time for the whole run
timeout: null  # seconds to wait for one job, the queue included
