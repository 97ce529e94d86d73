embedding_size: 64
n_layers: 2
reg_weight: 1e-4
own_power: 0.6               # the paper's alpha
neighbour_power: -0.1        # beta
table_share: 0.2             # gamma

lr_schedule: constant
max_batches: 400
epochs: 1000
eval_step: 5
