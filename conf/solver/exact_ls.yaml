# The weighted least-squares SVM, solved classically.
_target_: bayescore.workflow.solvers.exact.ExactLeastSquares
name: exact_ls
