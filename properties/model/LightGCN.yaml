embedding_size: 64
n_layers: 3
reg_weight: 1e-4
require_pow: true            # a sum of squares, as in the paper; false takes unsquared norms

enable_amp: true             # training on a CPU gathers from bfloat16
lr_schedule: constant
max_batches: 400
epochs: 1000
stopping_step: 20            # it converges slowly
