cl_weight: 0.01
contrast_rows: 512
gamma: 1
n_layers: 2
noise: 0.05
uniformity_rows: 1024

learning_rate: 0.05
lr_schedule: cosine
train_batch_size: 32768
epochs: 6
eval_step: 2
