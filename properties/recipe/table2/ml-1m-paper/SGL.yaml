cl_weight: 0.005
contrast_rows: 512
n_layers: 2
reg_weight: 0.002
temperature: 0.5

learning_rate: 0.15
lr_schedule: cosine
train_batch_size: 65536
epochs: 16
eval_step: 6
