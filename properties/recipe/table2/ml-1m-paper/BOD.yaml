uniformity_rows: 256
uniformity_weight: 0.3
weight_decay: 1e-5

learning_rate: 0.05
lr_schedule: cosine
train_batch_size: 32768
epochs: 7
eval_step: 3
