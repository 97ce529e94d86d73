cl_weight: 0.005
contrast_rows: 1024
noise: 0.05
reg_weight: 2

learning_rate: 0.15
lr_schedule: cosine
train_batch_size: 65536
epochs: 14
eval_step: 5
