# @package _global_
defaults:
  - override /split: first
  - override /features: standard

data:
  _target_: bayescore.data.sources.BreastCancer
  classes: null
  columns: null  # features by name or by position from 1; null for all 30
