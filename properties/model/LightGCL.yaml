embedding_size: 64
n_layers: 2
svd_rank: 5
reg_weight: 1e-7
cl_weight: ~                 # empty: scaled to the data
temperature: 0.2
contrast_rows: 4096

lr_schedule: constant
train_batch_size: 4096
max_batches: 400
epochs: 100
