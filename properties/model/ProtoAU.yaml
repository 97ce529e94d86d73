embedding_size: 64
n_layers: 2
reg_weight: 1e-4
prototype_weight: 1e-4
n_prototypes: 2000
temperature: 0.05
noise: 0.1
contrast_layer: 1
contrast_rows: 2048

lr_schedule: constant
max_batches: 400
epochs: 120
