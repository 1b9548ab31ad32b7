_target_: bayescore.data.splits.Blocks
fraction: 0.5  # of each class, for training, as nearly as whole blocks allow
size: 16       # a block's side, in pixels
buffer: 2      # no test pixel is this near to a training pixel
