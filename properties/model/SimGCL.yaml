embedding_size: 64
n_layers: 2
reg_weight: 1e-4
cl_weight: 0.5
temperature: 0.2
noise: 0.1
contrast_rows: 2048

lr_schedule: constant
max_batches: 400

search_space: |
  cl_weight choice [0.02, 0.05, 0.2, 0.5, 1, 2]
  noise choice [0.05, 0.1, 0.2]
  n_layers choice [2, 3]
