_target_: bayescore.data.splits.Stratified
fraction: 0.5  # of each class, for training
