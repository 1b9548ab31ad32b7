"""Labelled scenes and tables, their splits, and the features fitted on them."""
