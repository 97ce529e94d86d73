embedding_size: 64
n_layers: 3
reg_weight: 1e-4
prototype_weight: 1e-4
n_prototypes: 2000
temperature: 0.05
noise: 0.2
contrast_layer: 1
contrast_rows: 2048

lr_schedule: constant
max_batches: 400
epochs: 120

search_space: |
  prototype_weight choice [1e-7, 1e-4, 1e-2, 0.1]
  n_prototypes choice [500, 2000]
  temperature choice [0.05, 0.1]
