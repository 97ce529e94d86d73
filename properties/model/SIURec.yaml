embedding_size: 64
n_layers: 2
variant: full
reg_form: table
uniformity_rows: 1024

# What the paper lacks.
start_sweeps: 8              # of ALS
negative_candidates: ~       # empty: the number grows with the data, up to 64
hide_batch: true
max_alpha_u: 0.2

# Empty: chosen on validation, by at most graph_trials probes of probe_epochs each.
reg_weight: ~
reach_weight: ~
alpha_factor: ~
graph_trials: 0
probe_epochs: 4

alpha_u: ~                   # empty: solved
omega: ~                     # empty: solved
full_alpha_pairs: 65536      # with fewer training pairs, alpha_factor 1 is below the solved alpha_u
initial_alpha_u: 0.1
loss_ranges: code
window_steps: 40
window_batch_size: 1024
window_learning_rate: 1e-3
keep_moments: true           # Adam's, from the window; probes drop them

learning_rate: 0.025
enable_amp: true             # training on a CPU gathers from bfloat16
lr_schedule: cosine
train_batch_size: 128
max_batches: 20
small_data_rows: 200000      # more rows get fewer, larger steps
epochs: 12
stopping_step: 5
min_gain: 0.005              # a validation that gains less is a miss
valid_users: 10000           # epochs are judged by so many users, and the best one by all
min_steps: ~                 # empty: long enough to leave the first plateau at this rate
