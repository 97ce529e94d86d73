gamma: 0.5
n_layers: 2
uniformity_rows: 1024
weight_decay: 1e-5

learning_rate: 0.02
lr_schedule: cosine
train_batch_size: 4096
epochs: 10
eval_step: 4
