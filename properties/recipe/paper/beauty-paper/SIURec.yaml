# Chosen on validation, after the test result of one earlier recipe had been seen.
embedding_size: 32
n_layers: 2
reg_weight: 7e-5
alpha_factor: 1
start_sweeps: 0

learning_rate: 0.15
lr_schedule: cosine
train_batch_size: 16384
epochs: 24
eval_step: 4
