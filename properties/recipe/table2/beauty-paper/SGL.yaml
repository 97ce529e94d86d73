cl_weight: 0.02
contrast_rows: 256
reg_weight: 0.0001

learning_rate: 0.03
lr_schedule: cosine
train_batch_size: 8192
epochs: 7
eval_step: 3
