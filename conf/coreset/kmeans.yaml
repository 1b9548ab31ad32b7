# Baseline: the row nearest each k-means centre, weighted by its cluster.
method: kmeans
