cl_weight: 0.1
contrast_rows: 1024
epochs: 10
eval_step: 5
learning_rate: 0.025
lr_schedule: cosine
reg_weight: 0.1
train_batch_size: 8192
