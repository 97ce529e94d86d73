# Chosen on the validation set of benchmarks/gap_split.py, after the test result of one earlier
# recipe had been seen.
embedding_size: 32
n_layers: 2
reg_form: batch
reg_weight: 4e-7
alpha_factor: 1
start_sweeps: 0

learning_rate: 1.2
lr_schedule: cosine
train_batch_size: 65536
epochs: 60
eval_step: 6
