alpha_factor: 0.5
epochs: 12
eval_step: 4
graph_trials: 0
learning_rate: 0.08
lr_schedule: cosine
reg_weight: 7.0e-05
train_batch_size: 8192
