sources: ~                   # empty: the built-in ones that suit the data and pay for their time
n_candidates: 160            # for each user
n_periods: 6                 # before validation, for the ranker to learn from
lesson_users: 2048           # the most users of each period that the ranker learns from
ranker_units: 32
ranker_steps: 100            # after each period
item_neighbours: 384         # the weights that are kept for each item
active_items: ~              # the items that item_item covers; empty: the number grows with the log
item_trials: 10              # for the settings of item_item, without a split by date
graph_epochs: ~              # empty: 5 with a split by date, else 10
graph_sweeps: 8              # of ALS, from which graph starts
sasrec_epochs: 0             # of FastSASRec as a source for the next item; 0: none
degree_features: true        # whether the ranker reads how many pairs a user or an item has

train_neg_sample_args: ~
epochs: 1
