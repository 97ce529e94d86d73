reg_weight: 0.001

learning_rate: 0.04
lr_schedule: cosine
train_batch_size: 8192
epochs: 16
eval_step: 6
