# The Bayesian twin of the solver's own SVM: svm for the hinge loss, ls_svm for the squared loss.
source: null  # or your own Pyro model of (X, y), as FILE.py, FILE.py:NAME or MODULE:NAME
