# Empty: chosen on validation.
reg_weight: ~
reach_weight: ~
hide_batch: ~
alpha_factor: ~
item_l2: ~
user_power: ~
item_dropout: ~
item_power: ~
half_life: ~
blend: ~

# The budget of that choice.
graph_trials: 6
probe_epochs: 4
least_graph_gain: 0.005      # a graph part that adds less after probe_epochs is not trained further
item_trials: 16
search_users: 4096
item_solver: auto
item_neighbours: ~

# A contrast between users and items, which SIURec lacks.
cl_weight: 0.1
temperature: 0.2
contrast_rows: 1024

# The graph part starts from the window's table, with the published loss.
start_sweeps: 0
negative_candidates: 1
degree_share: 0
short_steps: ~

# As in SIURec.yaml.
embedding_size: 64
n_layers: 2
variant: full
reg_form: table
uniformity_rows: 1024

alpha_u: ~
omega: ~
full_alpha_pairs: 65536
initial_alpha_u: 0.1
loss_ranges: code
window_steps: 40
window_batch_size: 1024
window_learning_rate: 1e-3
keep_moments: true

# A fixed number of steps, whatever the size of the data.
learning_rate: 0.05
enable_amp: true             # training on a CPU gathers from bfloat16
lr_schedule: cosine
train_batch_size: 128
max_batches: 20
rate_batch_size: 8192
epochs: 24
eval_step: 4
