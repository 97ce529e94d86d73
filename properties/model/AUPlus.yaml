embedding_size: 64
n_layers: 3
reg_weight: 1e-4
gamma: 1.0
cl_weight: 0.5
temperature: 0.2
noise: 0.2
contrast_rows: 2048
uniformity_rows: 2048

lr_schedule: constant
max_batches: 400
train_neg_sample_args: ~
