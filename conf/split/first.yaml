_target_: bayescore.data.splits.FirstRows
count: 369  # the rows that train; the default is the HHL paper's split of breast_cancer
