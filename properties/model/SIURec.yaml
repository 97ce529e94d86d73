embedding_size: 64
n_layers: 2
variant: full
reg_form: table
reg_weight: ~                # empty: scaled to the number of training interactions
uniformity_rows: 1024

alpha_u: ~                   # empty: solved
omega: ~                     # empty: solved
alpha_factor: 1.0
full_alpha_pairs: 65536      # with fewer training pairs, the solved alpha_u is scaled down
initial_alpha_u: 0.1
loss_ranges: code
window_steps: 40
window_batch_size: 1024
window_learning_rate: 1e-3

learning_rate: 0.05
enable_amp: true             # training on a CPU gathers from bfloat16
lr_schedule: plateau
train_batch_size: 2048
max_batches: 20
rate_batch_size: 8192        # the rate grows with a batch that has grown past this
epochs: 100
stopping_step: 5
min_gain: 0.005              # a validation that gains less is a miss
valid_users: 10000           # epochs are judged by so many users, and the best one by all
min_steps: ~                 # empty: long enough to leave the first plateau at this rate
