# Sparse variational inference: minimises the KL from the coreset's posterior to the full one.
method: sparse_vi
