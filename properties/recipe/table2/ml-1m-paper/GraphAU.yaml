gamma: 0.3
hop_weight: 0.5
n_layers: 1
uniformity_rows: 1024
weight_decay: 1e-7

learning_rate: 0.5
lr_schedule: cosine
train_batch_size: 16384
epochs: 7
eval_step: 3
