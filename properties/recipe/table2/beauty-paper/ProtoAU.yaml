contrast_rows: 512
n_prototypes: 500
prototype_weight: 0.0001
reg_weight: 0.0001

learning_rate: 0.02
lr_schedule: cosine
train_batch_size: 8192
epochs: 10
eval_step: 4
