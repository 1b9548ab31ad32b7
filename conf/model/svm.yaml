# The Bayesian SVM, on the solver's kernel, C and gamma.
source: bayescore.models.svm:BayesianSVM
