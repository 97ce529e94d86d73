embedding_size: 32
reg_form: batch
reg_weight: 2.5e-5
alpha_factor: 1
full_alpha_pairs: 1
start_sweeps: 0

learning_rate: 1e-3
lr_schedule: constant
train_batch_size: 1024
epochs: 100
