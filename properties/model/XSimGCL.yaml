embedding_size: 64
n_layers: 2
reg_weight: 1e-4
cl_weight: ~                 # empty: scaled to the data
temperature: 0.15
noise: 0.2
contrast_layer: 1
contrast_rows: 2048

enable_amp: true             # training on a CPU gathers from bfloat16
lr_schedule: constant
max_batches: 400
