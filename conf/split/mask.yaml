_target_: bayescore.data.splits.Mask
path: ???  # an image on the scene's grid: pixels that are not 0 train
key: null  # its array, where the file holds several that fit
buffer: 0  # no test pixel is this near to a training pixel
