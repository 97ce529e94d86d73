embedding_size: 64
n_layers: 0
gamma: ~                     # empty: scaled to the data
uniformity_rows: 1024

weight_decay: 1e-6
lr_schedule: constant
train_batch_size: 256
max_batches: 1000
train_neg_sample_args: ~
