# Sparse variational inference: minimises the KL from the coreset's posterior to the full one.
source: bayescore.construct.sparse_vi:sparse_vi
