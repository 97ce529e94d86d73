# Empty: chosen on validation.
item_l2: ~
user_power: ~
item_dropout: ~
item_power: ~
half_life: ~
item_solver: auto
item_neighbours: auto        # empty: exact
item_trials: 16
search_users: 4096

train_neg_sample_args: ~
epochs: 1
