cl_weight: 0.1
contrast_rows: 1024
noise: 0.1

learning_rate: 0.03
lr_schedule: cosine
train_batch_size: 8192
epochs: 8
eval_step: 3
