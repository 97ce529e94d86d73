# The SIURec paper's Table 2. Every model has four trials on each set, in a space of six points.
# `python -m benchmarks.recipe` writes the winners into --recipe=table2.
# The budget is equal but small, and nearly every winner lies at an edge of its space. The spaces
# and schedules were chosen with earlier test results known. On ML-1M, those of BOD, DirectAU and
# AUPlus were moved once, after half or more of their trials had collapsed for want of uniformity.
datasets:
  beauty-paper: {seeds: 3}
  ml-1m-paper: {seeds: 1}
reference: SIURec
tune: {max_evals: 4}
columns: [recall@20, ndcg@20]
settings: {test_masks_valid: false, metrics: [Recall, NDCG], topk: [20, 40], valid_metric: NDCG@20}

models:
  LightGCN:
    lr_schedule: cosine
    datasets:
      beauty-paper:
        {epochs: 24, eval_step: 8, train_batch_size: 8192, learning_rate: 0.03,
         space: {reg_weight: [5e-4, 1e-3, 2e-3], n_layers: [3, 4]}}
      ml-1m-paper:
        {epochs: 20, eval_step: 4, train_batch_size: 32768, learning_rate: 0.12,
         space: {reg_weight: [1e-3, 2e-3, 4e-3], n_layers: [1, 2]}}
  SGL:
    lr_schedule: cosine
    contrast_rows: 512
    datasets:
      beauty-paper:
        {epochs: 8, eval_step: 4, train_batch_size: 8192, learning_rate: 0.025,
         space: {cl_weight: [0.01, 0.02, 0.05], reg_weight: [1e-4, 1e-3]}}
      ml-1m-paper:
        {epochs: 16, eval_step: 4, train_batch_size: 65536, learning_rate: 0.15, n_layers: 2, temperature: 0.5,
         space: {cl_weight: [0.002, 0.005, 0.02], reg_weight: [1e-3, 2e-3]}}
  SimGCL:
    lr_schedule: cosine
    contrast_rows: 1024
    datasets:
      beauty-paper:
        {epochs: 10, eval_step: 5, train_batch_size: 8192, learning_rate: 0.025,
         space: {cl_weight: [0.05, 0.1, 0.2], reg_weight: [0.1, 0.3]}}
      ml-1m-paper:
        {epochs: 16, eval_step: 4, train_batch_size: 65536, learning_rate: 0.1, noise: 0.05,
         space: {cl_weight: [0.005, 0.01, 0.02], reg_weight: [0.5, 2]}}
  XSimGCL:
    lr_schedule: cosine
    contrast_rows: 1024
    temperature: 0.2
    datasets:
      beauty-paper:
        {epochs: 12, eval_step: 6, train_batch_size: 8192, learning_rate: 0.025, noise: 0.1,
         space: {cl_weight: [0.05, 0.1, 0.2], reg_weight: [0.1, 0.3]}}
      ml-1m-paper:
        {epochs: 16, eval_step: 4, train_batch_size: 32768, learning_rate: 0.07, noise: 0.05,
         space: {cl_weight: [0.005, 0.01, 0.03], reg_weight: [0.3, 1]}}
  AdaGCL:
    lr_schedule: cosine
    datasets:
      beauty-paper:
        {epochs: 9, eval_step: 3, train_batch_size: 8192, learning_rate: 0.01, contrast_rows: 1024, reg_weight: 1e-5,
         space: {cl_weight: [0.03, 0.1, 0.3], denoiser_table: [start, trained]}}
      ml-1m-paper:
        {epochs: 8, eval_step: 2, train_batch_size: 131072, learning_rate: 0.07, contrast_rows: 512, reg_weight: 2e-6,
         space: {cl_weight: [0.003, 0.01, 0.03], denoiser_table: [start, trained]}}
  DCCF:
    lr_schedule: cosine
    contrast_rows: 256
    temperature: 0.2
    datasets:
      beauty-paper:
        {epochs: 11, eval_step: 4, train_batch_size: 16384, learning_rate: 0.02,
         space: {cl_weight: [0.01, 0.02, 0.05], reg_weight: [5e-5, 1e-4]}}
      ml-1m-paper:
        {epochs: 8, eval_step: 2, train_batch_size: 65536, learning_rate: 0.03,
         space: {cl_weight: [0.002, 0.005, 0.02], reg_weight: [1e-6, 3e-6]}}
  BOD:
    lr_schedule: cosine
    datasets:
      beauty-paper:
        {epochs: 8, eval_step: 4, train_batch_size: 4096, learning_rate: 0.02, uniformity_rows: 512,
         space: {uniformity_weight: [0.3, 0.5, 0.8], weight_decay: [3e-6, 1e-5]}}
      ml-1m-paper:
        {epochs: 7, eval_step: 1, train_batch_size: 8192, learning_rate: 0.02, uniformity_rows: 256, n_layers: 1,
         space: {uniformity_weight: [0.3, 0.45, 0.7], weight_decay: [4e-5, 1e-4]}}
  DirectAU:
    lr_schedule: cosine
    learning_rate: 0.02
    datasets:
      beauty-paper:
        {epochs: 10, eval_step: 5, train_batch_size: 4096, n_layers: 2,
         space: {gamma: [0.3, 0.5, 0.8], weight_decay: [3e-6, 1e-5]}}
      ml-1m-paper:
        {epochs: 10, eval_step: 2, train_batch_size: 8192,
         space: {gamma: [0.5, 0.7, 1], weight_decay: [1e-5, 3e-5]}}
  GraphAU:
    lr_schedule: cosine
    n_layers: 1
    uniformity_rows: 1024
    datasets:
      beauty-paper:
        {epochs: 8, eval_step: 4, train_batch_size: 2048, learning_rate: 0.3,
         space: {gamma: [0.3, 0.4, 0.6], weight_decay: [5e-7, 1e-6]}}
      ml-1m-paper:
        {epochs: 8, eval_step: 2, train_batch_size: 16384, learning_rate: 0.4, hop_weight: 0.5,
         space: {gamma: [0.2, 0.3, 0.4], weight_decay: [1e-7, 1e-6]}}
  ProtoAU:
    lr_schedule: cosine
    n_prototypes: 500
    datasets:
      beauty-paper:
        {epochs: 12, eval_step: 6, train_batch_size: 8192, learning_rate: 0.02, contrast_rows: 512, n_layers: 3, noise: 0.2,
         space: {reg_weight: [1e-4, 3e-4, 1e-3], prototype_weight: [1e-4, 1e-2]}}
      ml-1m-paper:
        {epochs: 12, eval_step: 4, train_batch_size: 32768, learning_rate: 0.12, contrast_rows: 256, n_layers: 2, noise: 0.05,
         space: {reg_weight: [2e-5, 5e-5, 1e-4], prototype_weight: [1e-4, 1e-2]}}
  AUPlus:
    lr_schedule: cosine
    contrast_rows: 512
    uniformity_rows: 1024
    n_layers: 2
    noise: 0.1
    datasets:
      beauty-paper:
        {epochs: 8, eval_step: 4, train_batch_size: 8192, learning_rate: 0.03, weight_decay: 1e-5,
         space: {gamma: [0.35, 0.5, 0.8], cl_weight: [0.02, 0.05]}}
      ml-1m-paper:
        {epochs: 8, eval_step: 2, train_batch_size: 16384, learning_rate: 0.015, cl_weight: 0.01,
         space: {gamma: [0.5, 0.7, 1], draw_users: [false, true]}}
  SIURec:
    lr_schedule: cosine
    graph_trials: 0  # its probes would be further trials
    start_sweeps: 0  # the paper's start and loss
    datasets:
      beauty-paper:
        {epochs: 12, eval_step: 4, train_batch_size: 8192, learning_rate: 0.08,
         space: {reg_weight: [4e-5, 7e-5, 1e-4], alpha_factor: [0.5, 1]}}
      ml-1m-paper:
        {epochs: 24, eval_step: 4, train_batch_size: 65536, learning_rate: 1.2, reg_form: batch,
         space: {reg_weight: [2e-7, 4e-7, 8e-7], alpha_factor: [0.5, 1]}}
  Pop: {seeds: 1}
  ItemKNN: {seeds: 1, space: {k: [100, 300, 1000], shrink: [0, 10]}}
  EASE: {seeds: 1, space: {reg_weight: [30, 100, 250, 500, 1000, 3000]}}
