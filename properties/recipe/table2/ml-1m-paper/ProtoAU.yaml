contrast_rows: 256
n_layers: 2
n_prototypes: 500
noise: 0.05
prototype_weight: 0.0001
reg_weight: 5e-5

learning_rate: 0.15
lr_schedule: cosine
train_batch_size: 32768
epochs: 12
eval_step: 4
