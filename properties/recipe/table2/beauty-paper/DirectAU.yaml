epochs: 10
eval_step: 5
gamma: 0.8
learning_rate: 0.02
lr_schedule: cosine
n_layers: 2
train_batch_size: 4096
weight_decay: 1.0e-05
