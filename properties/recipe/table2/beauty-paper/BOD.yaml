uniformity_rows: 512
uniformity_weight: 0.5
weight_decay: 1e-5

learning_rate: 0.02
lr_schedule: cosine
train_batch_size: 4096
epochs: 8
eval_step: 3
