cl_weight: 0.02
contrast_rows: 512
gamma: 0.5
n_layers: 2
noise: 0.1
uniformity_rows: 1024
weight_decay: 1e-5

learning_rate: 0.03
lr_schedule: cosine
train_batch_size: 8192
epochs: 8
eval_step: 3
