embedding_size: 64
n_layers: 2
reg_weight: 1e-4
gamma: ~                     # empty: scaled to the data
cl_weight: ~                 # empty: scaled to the data
temperature: 0.2
noise: 0.2
contrast_rows: 2048
uniformity_rows: 2048

lr_schedule: constant
max_batches: 400
train_neg_sample_args: ~
