embedding_size: 64
n_layers: 1
comp_op: mult
num_bases: 8
dropout: 0.1
residual: true
interaction_layers: 2
add_linked_items: true
margin: 1.0
alpha: 1.0
kg_weight: 0.1
reg_weight: 0.03

learning_rate: 0.04
lr_schedule: cosine
train_batch_size: 1024
max_batches: 20
train_neg_sample_args:
  {distribution: uniform, sample_num: 4, alpha: 1.0, dynamic: false, candidate_num: 0}
epochs: 24
