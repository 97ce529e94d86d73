cl_weight: 0.01
contrast_rows: 1024
noise: 0.05
reg_weight: 1
temperature: 0.2

learning_rate: 0.1
lr_schedule: cosine
train_batch_size: 32768
epochs: 14
eval_step: 5
