embedding_size: 64
n_layers: 1                  # hops; the authors' "layers" is one more
hop_weight: 1.4
gamma: ~                     # empty: scaled to the data
uniformity_rows: 2048

lr_schedule: constant
learning_rate: 0.1           # goes with tables drawn from N(0, 1)
weight_decay: 1e-6
max_batches: 400
train_neg_sample_args: ~
