# Sparse variational inference: minimises the KL from the coreset's posterior to the full one.
source: null  # or your own construction, as FILE.py, FILE.py:NAME or MODULE:NAME
