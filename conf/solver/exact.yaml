# The weighted SVM, solved classically by libsvm.
_target_: bayescore.workflow.solvers.exact.Exact
name: exact
