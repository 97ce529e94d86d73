cl_weight: 0.3
contrast_rows: 1024
denoiser_table: start
epochs: 9
eval_step: 3
learning_rate: 0.01
lr_schedule: cosine
train_batch_size: 8192
