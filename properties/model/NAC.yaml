architecture: ~              # empty: searched
n_layers: 3
search_rank: 64
search_steps: 20
search_rate: 0.15
sparsity: 1e-3
check_epochs: 15             # of its short trainings against LightGCN; 0: none

# The training that follows is LightGCN's.
embedding_size: 64
reg_weight: 1e-4
lr_schedule: constant
max_batches: 400
epochs: 1000
stopping_step: 20
