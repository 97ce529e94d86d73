gamma: 0.5
n_layers: 0
uniformity_rows: 1024
weight_decay: 1e-5

learning_rate: 0.03
lr_schedule: cosine
train_batch_size: 8192
epochs: 6
eval_step: 2
