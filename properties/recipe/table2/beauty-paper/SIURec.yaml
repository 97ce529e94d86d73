reg_weight: 7e-5
alpha_factor: 1

learning_rate: 0.08
lr_schedule: cosine
train_batch_size: 8192
epochs: 10
eval_step: 4
