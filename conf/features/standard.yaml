_target_: bayescore.data.features.Features
standardise: true
components: null  # a number adds PCA
whiten: false
