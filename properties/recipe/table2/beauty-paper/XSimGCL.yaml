cl_weight: 0.1
contrast_rows: 1024
noise: 0.1
reg_weight: 0.3
temperature: 0.2

learning_rate: 0.03
lr_schedule: cosine
train_batch_size: 8192
epochs: 10
eval_step: 4
