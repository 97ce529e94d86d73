# The graph models' default schedules: few large steps at a high rate, with the settings that suit
# them. They lie over properties/model/, unless the user sets learning_rate, train_batch_size,
# max_batches or learner. An empty weight is scaled to the data.

LightGCN:
  <<: &steps
    learning_rate: 0.06
    lr_schedule: cosine
    train_batch_size: 256
    max_batches: 16
    epochs: 20
    eval_step: 2
    valid_users: 10000
  epochs: 30
  reg_weight: ~
LightGCNpp: {<<: *steps, reg_weight: ~}
NAC: {<<: *steps, epochs: 30, reg_weight: ~, check_epochs: 5}

SGL: {<<: *steps, contrast_rows: 512, reg_weight: ~}
SimGCL: {<<: *steps, contrast_rows: 1024}
XSimGCL: {<<: *steps, contrast_rows: 1024}
LightGCL: {<<: *steps, learning_rate: 0.02, contrast_rows: 128, reg_weight: 2e-6}
EGCF: {<<: *steps, contrast_rows: 1024}
BIGCF: {<<: *steps, contrast_rows: 1024}
BSL: {<<: *steps, contrast_rows: 1024}
ProtoAU: {<<: *steps, contrast_rows: 512, n_prototypes: 500}
# Its contrasts are sums, so an eighth of the rows takes eight times the weights.
FastNCL:
  {<<: *steps, contrast_rows: 512, structure_weight: 8e-7, prototype_weight: 6.4e-7, warm_up_epochs: 14}

# A step of these two costs many of LightGCN's.
DCCF: {<<: *steps, epochs: 10, max_batches: 10, learning_rate: 0.03, contrast_rows: 256}
AdaGCL: {<<: *steps, epochs: 8, max_batches: 10, learning_rate: 0.04, contrast_rows: 512}

# These losses see unit vectors, and the weight decay lets popular items keep the longer ones.
DirectAU: {<<: *steps, learning_rate: 0.02, weight_decay: 3e-4, max_batches: 40, uniformity_rows: 512}
BOD: {<<: *steps, learning_rate: 0.02, weight_decay: 2e-5, uniformity_rows: 256}
GraphAU: {<<: *steps, learning_rate: 0.4, uniformity_rows: 1024}
AUPlus:
  <<: *steps
  epochs: 12
  learning_rate: 0.03
  contrast_rows: 512
  uniformity_rows: 1024
  draw_users: true
  reg_weight: 1e-6           # its term grows with the batch
