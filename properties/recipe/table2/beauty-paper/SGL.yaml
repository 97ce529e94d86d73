cl_weight: 0.05
contrast_rows: 512
epochs: 8
eval_step: 4
learning_rate: 0.025
lr_schedule: cosine
reg_weight: 0.001
train_batch_size: 8192
