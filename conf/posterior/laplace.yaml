# A normal distribution at the posterior's mode.
source: null  # or your own posterior, as FILE.py, FILE.py:NAME or MODULE:NAME
