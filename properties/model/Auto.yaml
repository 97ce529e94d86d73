sources: ~                   # empty: all that the data allows and that pay for their time
n_candidates: 160
n_periods: 6                 # before validation, for the ranker to learn from
lesson_users: 2048           # of each period
ranker_units: 32
ranker_steps: 100            # after each period
item_neighbours: 384
active_items: ~              # empty: grows with the log
item_trials: 10              # without a split by date
graph_epochs: ~              # empty: 5 with a split by date, else 10
degree_features: true        # whether the ranker reads how many pairs a user or an item has

train_neg_sample_args: ~
epochs: 1
