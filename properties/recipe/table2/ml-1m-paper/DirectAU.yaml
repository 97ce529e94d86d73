epochs: 10
eval_step: 2
gamma: 0.5
learning_rate: 0.02
lr_schedule: cosine
train_batch_size: 8192
weight_decay: 3.0e-05
