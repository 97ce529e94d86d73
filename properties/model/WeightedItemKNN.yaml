item_neighbours: 200
shrink: 1000

train_neg_sample_args: ~
epochs: 1
