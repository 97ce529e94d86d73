cl_weight: 0.02
contrast_rows: 256
reg_weight: 0.0001
temperature: 0.2

learning_rate: 0.02
lr_schedule: cosine
train_batch_size: 16384
epochs: 11
eval_step: 4
