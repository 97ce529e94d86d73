epochs: 24
eval_step: 8
learning_rate: 0.03
lr_schedule: cosine
n_layers: 3
reg_weight: 0.002
train_batch_size: 8192
