# @package _global_
# Pinheiro and Kowada: the unit-norm means of two raw breast-cancer features, no bias, and one circuit.
defaults:
  - override /data: breast_cancer
  - override /features: raw
  - override /solver: hhl

data:
  columns: [mean compactness, mean concavity]
coreset:
  size: 369  # every training row
svm:
  kernel: linear
  C: 1.0
solver:
  method: paper
  max_rounds: 1
  tol: 0.05
