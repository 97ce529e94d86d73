embedding_size: 128
interaction_layers: 0
add_linked_items: false
margin: 1.0
alpha: 0.5
kg_weight: 1.0
reg_weight: 1e-4

learning_rate: 1e-3
lr_schedule: constant
train_batch_size: 512
train_neg_sample_args: {sample_num: 3}
clip_grad_norm: {max_norm: 1.0}
epochs: 30
stopping_step: 10
eval_args:
  mode: {valid: uni100, test: full}
