walk_power: 0.6              # the paper's alpha
popularity_power: 0.3        # beta
item_neighbours: 500

train_neg_sample_args: ~
epochs: 1
