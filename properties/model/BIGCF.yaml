embedding_size: 64
n_layers: 3
n_intents: 128
pools_table: false           # true: the first version, whose sum of layers includes the table
noise: 1.0
reg_weight: 1e-4
intent_reg_weight: 1e-4
cl_weight: ~                 # empty: scaled to the data
temperature: 0.2
contrast_rows: 2048
probability_floor: 1e-5

lr_schedule: constant
max_batches: 400
stopping_step: 15            # it can dip for ten epochs
