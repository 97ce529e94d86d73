epochs: 8
eval_step: 4
learning_rate: 0.02
lr_schedule: cosine
train_batch_size: 4096
uniformity_rows: 512
uniformity_weight: 0.8
weight_decay: 3.0e-06
