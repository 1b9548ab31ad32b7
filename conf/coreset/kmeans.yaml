# Baseline: the row nearest each k-means centre, weighted by its cluster.
source: bayescore.construct.kmeans:kmeans
