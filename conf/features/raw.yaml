_target_: bayescore.data.features.Features
standardise: false
components: null  # a number adds PCA
whiten: false
