n_layers: 2
reg_weight: 0.002

learning_rate: 0.15
lr_schedule: cosine
train_batch_size: 32768
epochs: 16
eval_step: 6
