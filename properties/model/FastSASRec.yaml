embedding_size: 128
n_layers: 1
n_heads: 2
inner_size: 128
dropout: 0.5
temperature: 0.1
sampled_negatives: 512

epochs: 40
learning_rate: 0.003
lr_schedule: cosine
train_batch_size: 2048       # the items that a step foretells
min_batches: 12
train_neg_sample_args: ~
eval_step: 5
valid_users: 10000
