embedding_size: 32
n_layers: 2
reg_weight: 2.5e-6

learning_rate: 0.15
lr_schedule: cosine
train_batch_size: 65536
epochs: 40
eval_step: 4
