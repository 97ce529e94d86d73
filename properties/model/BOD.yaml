embedding_size: 64
n_layers: 2
bpr_weight: 1.0
alignment_weight: 1.0
uniformity_weight: ~         # empty: scaled to the data
pair_weights: code
uniformity_rows: 1024

lr_schedule: constant
train_batch_size: 512
max_batches: 1000
epochs: 100
