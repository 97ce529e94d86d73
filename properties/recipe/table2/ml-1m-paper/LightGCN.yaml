epochs: 20
eval_step: 4
learning_rate: 0.12
lr_schedule: cosine
n_layers: 1
reg_weight: 0.004
train_batch_size: 32768
