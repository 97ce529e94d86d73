embedding_size: 64
n_layers: 3
propagation: parallel
reg_weight: 1e-4
cl_weight: ~                 # empty: scaled to the data
temperature: 0.1
contrast_rows: 2048
probability_floor: 1e-5

lr_schedule: constant
max_batches: 400
stopping_step: 25            # it can dip for twenty epochs
