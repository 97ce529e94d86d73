gamma: 0.4
n_layers: 1
uniformity_rows: 1024
weight_decay: 5e-7

learning_rate: 0.3
lr_schedule: cosine
train_batch_size: 2048
epochs: 8
eval_step: 3
