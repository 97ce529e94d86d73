cl_weight: 0.1
contrast_rows: 512
reg_weight: 1e-5

learning_rate: 0.02
lr_schedule: cosine
train_batch_size: 16384
epochs: 5
eval_step: 2
