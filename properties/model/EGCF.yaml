embedding_size: 64
n_layers: 3
propagation: parallel
reg_weight: 1e-4
cl_weight: 0.1
temperature: 0.1
contrast_rows: 2048

lr_schedule: constant
max_batches: 400
stopping_step: 25            # it can dip for twenty epochs
