cl_weight: 0.005
contrast_rows: 256
reg_weight: 3e-6
temperature: 0.2

learning_rate: 0.03
lr_schedule: cosine
train_batch_size: 65536
epochs: 8
eval_step: 3
