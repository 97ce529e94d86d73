cl_weight: 0.01
contrast_rows: 512
reg_weight: 2e-6

learning_rate: 0.08
lr_schedule: cosine
train_batch_size: 131072
epochs: 7
eval_step: 3
