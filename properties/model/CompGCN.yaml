embedding_size: 64
n_layers: 1
comp_op: mult
num_bases: 8
dropout: 0.1
residual: true
interaction_layers: 0
margin: 1.0
alpha: 1.0
kg_weight: 1.0
reg_weight: 1.0

learning_rate: 0.01
lr_schedule: plateau
train_batch_size: 4096
max_batches: 50
epochs: 200
stopping_step: 7

search_space: |
  alpha choice [0.5, 1, 2, 5]
  margin choice [0.5, 1, 2]
  reg_weight choice [0.3, 1, 3]
