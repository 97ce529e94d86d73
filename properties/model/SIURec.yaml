embedding_size: 64
n_layers: 2
variant: full
reg_form: table
uniformity_rows: 1024

# Empty: a start from ALS, with hard negatives and hidden batches. 0 sweeps give the paper's.
start_sweeps: ~
negative_candidates: ~
hide_batch: ~
degree_share: ~

# Empty: scaled to the data or, on small or thin data, chosen on validation by probes.
reg_weight: ~
reach_weight: ~
alpha_factor: ~
graph_trials: ~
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

short_steps: 360             # after a start from ALS, a cosine of these replaces the schedule below
learning_rate: 0.05          # after a start from ALS, 0.025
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
