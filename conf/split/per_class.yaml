_target_: bayescore.data.splits.PerClass
count: 50  # training rows of each class; a class with no more than that gives half
