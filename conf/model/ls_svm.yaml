# The Bayesian least-squares SVM, on the solver's kernel, C and gamma.
source: bayescore.models.ls_svm:BayesianLeastSquaresSVM
