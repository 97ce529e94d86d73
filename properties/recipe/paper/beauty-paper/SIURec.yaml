embedding_size: 32
n_layers: 2
reg_weight: 1e-4

learning_rate: 0.06
lr_schedule: cosine
train_batch_size: 16384
epochs: 24
eval_step: 4
