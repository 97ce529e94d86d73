ignore_basket: false         # true: plain popularity

train_neg_sample_args: ~
epochs: 1
