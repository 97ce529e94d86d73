# Every setting tried for `--recipe=table2`: the same number of trials for each model of a data set.
# The recipe holds each model's best by validation NDCG@20. `python -m benchmarks.trials` runs them.

beauty-paper:
  LightGCN:
    shared: {epochs: 16, learning_rate: 0.04, lr_schedule: cosine, train_batch_size: 8192}
    trials:
      - {eval_step: 3, reg_weight: 0.0003}
      - {eval_step: 6, reg_weight: 0.001}
      - {eval_step: 6, n_layers: 4, reg_weight: 0.002}
  SGL:
    shared: {contrast_rows: 256, epochs: 7, eval_step: 3, lr_schedule: cosine, train_batch_size: 8192}
    trials:
      - {cl_weight: 0.02, learning_rate: 0.03, reg_weight: 0.0001}
      - {cl_weight: 0.06, learning_rate: 0.02, reg_weight: 0.0001}
      - {cl_weight: 0.02, learning_rate: 0.03, reg_weight: 0.001}
  SimGCL:
    shared: {contrast_rows: 1024, epochs: 8, eval_step: 3, learning_rate: 0.03, lr_schedule: cosine, noise: 0.1, train_batch_size: 8192}
    trials:
      - {cl_weight: 0.1}
      - {cl_weight: 0.2, reg_weight: 0.1}
      - {cl_weight: 0.05, reg_weight: 0.1}
  XSimGCL:
    shared: {contrast_rows: 1024, lr_schedule: cosine, noise: 0.1, temperature: 0.2, train_batch_size: 8192}
    trials:
      - {cl_weight: 0.1, epochs: 8, eval_step: 1, learning_rate: 0.02}
      - {cl_weight: 0.2, epochs: 10, eval_step: 4, learning_rate: 0.03, reg_weight: 0.1}
      - {cl_weight: 0.1, epochs: 10, eval_step: 4, learning_rate: 0.03, reg_weight: 0.3}
  AdaGCL:
    shared: {cl_weight: 0.1, contrast_rows: 512, eval_step: 2, lr_schedule: cosine, train_batch_size: 16384}
    trials:
      - {epochs: 5, learning_rate: 0.02, reg_weight: 1e-5}
      - {epochs: 6, learning_rate: 0.03, reg_weight: 3e-6, temperature: 0.2}
      - {epochs: 6, learning_rate: 0.025, reg_weight: 3e-5}
  DCCF:
    shared: {lr_schedule: cosine, temperature: 0.2, train_batch_size: 16384}
    trials:
      - {cl_weight: 0.02, contrast_rows: 512, epochs: 6, eval_step: 2, learning_rate: 0.02, reg_weight: 5e-5}
      - {cl_weight: 0.1, contrast_rows: 512, epochs: 6, eval_step: 2, intent_reg_weight: 0.005, learning_rate: 0.06, reg_weight: 2e-5}
      - {cl_weight: 0.02, contrast_rows: 256, epochs: 11, eval_step: 4, learning_rate: 0.02, reg_weight: 0.0001}
  BOD:
    shared: {epochs: 8, eval_step: 3, learning_rate: 0.02, lr_schedule: cosine, train_batch_size: 4096, uniformity_rows: 512}
    trials:
      - {uniformity_weight: 0.5}
      - {uniformity_weight: 1}
      - {uniformity_weight: 0.5, weight_decay: 1e-5}
  DirectAU:
    shared: {learning_rate: 0.02, lr_schedule: cosine, n_layers: 2, train_batch_size: 4096, uniformity_rows: 1024}
    trials:
      - {epochs: 8, eval_step: 1, gamma: 0.5}
      - {epochs: 10, eval_step: 4, gamma: 0.5, weight_decay: 1e-5}
      - {epochs: 10, eval_step: 4, gamma: 0.3, weight_decay: 1e-5}
  GraphAU:
    shared: {learning_rate: 0.3, lr_schedule: cosine, n_layers: 1, train_batch_size: 2048, uniformity_rows: 1024}
    trials:
      - {epochs: 8, eval_step: 1, gamma: 0.4, weight_decay: 1e-6}
      - {epochs: 10, eval_step: 4, gamma: 0.3, weight_decay: 3e-6}
      - {epochs: 8, eval_step: 3, gamma: 0.4, weight_decay: 5e-7}
  ProtoAU:
    shared: {contrast_rows: 512, epochs: 10, eval_step: 4, lr_schedule: cosine, n_prototypes: 500, train_batch_size: 8192}
    trials:
      - {learning_rate: 0.02, prototype_weight: 0.0001, reg_weight: 0.0001}
      - {learning_rate: 0.03, prototype_weight: 0.0001, reg_weight: 0.0006}
      - {learning_rate: 0.02, prototype_weight: 0.01, reg_weight: 0.0001}
  AUPlus:
    shared: {contrast_rows: 512, epochs: 8, eval_step: 3, learning_rate: 0.03, lr_schedule: cosine, n_layers: 2, noise: 0.1, train_batch_size: 8192, uniformity_rows: 1024}
    trials:
      - {cl_weight: 0.05, gamma: 0.5}
      - {cl_weight: 0.05, gamma: 0.35, reg_weight: 0.001}
      - {cl_weight: 0.02, gamma: 0.5, weight_decay: 1e-5}
  SIURec:
    shared: {alpha_factor: 1, epochs: 10, learning_rate: 0.08, lr_schedule: cosine, train_batch_size: 8192}
    trials:
      - {eval_step: 2, reg_weight: 4e-5}
      - {eval_step: 4, reg_weight: 7e-5}
      - {eval_step: 4, reg_weight: 0.0001}

ml-1m-paper:
  LightGCN:
    shared: {epochs: 16, eval_step: 6, lr_schedule: cosine, n_layers: 2, train_batch_size: 32768}
    trials:
      - {learning_rate: 0.1, reg_weight: 0.001}
      - {learning_rate: 0.15, reg_weight: 0.002}
  SGL:
    shared: {cl_weight: 0.005, contrast_rows: 512, lr_schedule: cosine, n_layers: 2, temperature: 0.5, train_batch_size: 65536}
    trials:
      - {epochs: 12, eval_step: 4, learning_rate: 0.1, reg_weight: 0.001}
      - {epochs: 16, eval_step: 6, learning_rate: 0.15, reg_weight: 0.002}
  SimGCL:
    shared: {contrast_rows: 1024, lr_schedule: cosine, train_batch_size: 65536}
    trials:
      - {cl_weight: 0.02, epochs: 12, eval_step: 4, learning_rate: 0.08, noise: 0.1, reg_weight: 0.3}
      - {cl_weight: 0.005, epochs: 14, eval_step: 5, learning_rate: 0.15, noise: 0.05, reg_weight: 2}
  XSimGCL:
    shared: {contrast_rows: 1024, lr_schedule: cosine, temperature: 0.2, train_batch_size: 32768}
    trials:
      - {cl_weight: 0.03, epochs: 12, eval_step: 4, learning_rate: 0.05, noise: 0.1, reg_weight: 0.1}
      - {cl_weight: 0.01, epochs: 14, eval_step: 5, learning_rate: 0.1, noise: 0.05, reg_weight: 1}
  AdaGCL:
    shared: {cl_weight: 0.01, contrast_rows: 512, lr_schedule: cosine, reg_weight: 2e-6, train_batch_size: 131072}
    trials:
      - {epochs: 6, eval_step: 2, learning_rate: 0.04}
      - {epochs: 7, eval_step: 3, learning_rate: 0.08}
  DCCF:
    shared: {cl_weight: 0.005, contrast_rows: 256, learning_rate: 0.03, lr_schedule: cosine, temperature: 0.2, train_batch_size: 65536}
    trials:
      - {epochs: 6, eval_step: 2, reg_weight: 1e-6}
      - {epochs: 8, eval_step: 3, reg_weight: 3e-6}
  BOD:
    shared: {epochs: 7, eval_step: 3, learning_rate: 0.05, lr_schedule: cosine, train_batch_size: 32768, uniformity_rows: 256}
    trials:
      - {uniformity_weight: 0.3, weight_decay: 1e-5}
      - {pair_weights: intended, uniformity_weight: 0.6, weight_decay: 2e-6}
  DirectAU:
    shared: {lr_schedule: cosine, n_layers: 0, train_batch_size: 8192, uniformity_rows: 1024}
    trials:
      - {epochs: 6, eval_step: 2, gamma: 0.5, learning_rate: 0.03, weight_decay: 1e-5}
      - {epochs: 8, eval_step: 3, gamma: 0.3, learning_rate: 0.02, weight_decay: 3e-5}
  GraphAU:
    shared: {gamma: 0.3, lr_schedule: cosine, n_layers: 1, train_batch_size: 16384, uniformity_rows: 1024}
    trials:
      - {epochs: 6, eval_step: 2, learning_rate: 0.3, weight_decay: 3e-6}
      - {epochs: 7, eval_step: 3, hop_weight: 0.5, learning_rate: 0.5, weight_decay: 1e-7}
  ProtoAU:
    shared: {contrast_rows: 256, eval_step: 4, lr_schedule: cosine, n_layers: 2, n_prototypes: 500, prototype_weight: 0.0001, train_batch_size: 32768}
    trials:
      - {epochs: 10, learning_rate: 0.05, noise: 0.1, reg_weight: 0.0001}
      - {epochs: 12, learning_rate: 0.15, noise: 0.05, reg_weight: 5e-5}
  AUPlus:
    shared: {cl_weight: 0.01, contrast_rows: 512, learning_rate: 0.05, lr_schedule: cosine, n_layers: 2, train_batch_size: 32768, uniformity_rows: 1024}
    trials:
      - {epochs: 7, eval_step: 3, gamma: 0.3, noise: 0.1, weight_decay: 1e-5}
      - {epochs: 6, eval_step: 2, gamma: 1, noise: 0.05}
  SIURec:
    shared: {alpha_factor: 1, lr_schedule: cosine}
    trials:
      - {epochs: 12, eval_step: 4, learning_rate: 0.3, reg_weight: 5e-6, train_batch_size: 32768}
      - {epochs: 24, eval_step: 8, learning_rate: 1.2, reg_form: batch, reg_weight: 4e-7, train_batch_size: 65536}
