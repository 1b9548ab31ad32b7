# @package _global_
defaults:
  - override /split: first
  - override /features: standard

data:
  _target_: bayescore.data.sources.BreastCancer
  classes: null
