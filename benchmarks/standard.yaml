# The runs of standard.py. A model's keys hold for every set, unless it names the set.
protocol: {valid_metric: NDCG@20, topk: [20], metrics: [Recall, NDCG], test_masks_valid: false}
datasets:
  ml-1m-paper:
  beauty-paper:
  yelp2018-lightgcn: {refit: valid}
  gowalla-lightgcn: {refit: valid}

# Few large steps at a high rate, in place of the authors' hundreds of epochs.
short: &short {lr_schedule: cosine, train_batch_size: 1024, valid_users: 10000, stopping_step: 99}
small: &small {epochs: 16, max_batches: 20, learning_rate: 0.02, eval_step: 2}  # untuned

models:
  Auto:
  Auto, no degree features: {model: Auto, degree_features: false}
  SIURecPlus:
  NormEASE: {item_neighbours: ~}
  ChebyCF:
  RP3beta:
    yelp2018-lightgcn: {item_neighbours: 350, walk_power: 0.76817, popularity_power: 0.41814}
    gowalla-lightgcn: {item_neighbours: 777, walk_power: 0.56636, popularity_power: 0.00109}
  WeightedItemKNN:
    yelp2018-lightgcn: {item_neighbours: 144}
    gowalla-lightgcn: {item_neighbours: 508}
  iALS:
  SIURec:
  LightGCN:
    ml-1m-paper: {recipe: table2}
    beauty-paper: {recipe: table2}
    gowalla-lightgcn: &lightgcn
      {<<: *short, epochs: 400, max_batches: 16, learning_rate: 0.03, eval_step: 50, draw_users: true}
    yelp2018-lightgcn: {<<: *lightgcn, epochs: 150}
  XSimGCL:
    ml-1m-paper: {recipe: table2}
    beauty-paper: {recipe: table2}
    gowalla-lightgcn: &xsimgcl
      {<<: *short, epochs: 20, max_batches: 50, learning_rate: 0.015, eval_step: 4, n_layers: 3,
       contrast_rows: 4096, cl_weight: 0.2}
    yelp2018-lightgcn: *xsimgcl
  BSL:
    <<: *short
    epochs: 30
    max_batches: 100
    learning_rate: 0.007
    eval_step: 5
    enable_amp: true
    sampled_negatives: 0
    cosine_scores: false
    ml-1m-paper: {<<: *small, n_layers: 1, negative_weight: 1.1}
    beauty-paper: *small
    yelp2018-lightgcn:
      {epochs: 12, learning_rate: 0.015, eval_step: 3, n_layers: 3, negative_weight: 1.12,
       contrast_rows: 1024}
    gowalla-lightgcn: {n_layers: 1, temperature: 0.12, negative_weight: 0.84}
  EGCF:
    <<: *short
    epochs: 12
    max_batches: 300
    learning_rate: 0.006
    eval_step: 2
    enable_amp: true
    cl_weight: 0.1
    probability_floor: 0
    ml-1m-paper: *small
    beauty-paper: *small
    yelp2018-lightgcn:
      {epochs: 21, lr_schedule: constant, learning_rate: 0.002, probability_floor: 1.0e-5}
  BIGCF:
    <<: *short
    epochs: 10
    max_batches: 250
    learning_rate: 0.008
    eval_step: 2
    enable_amp: true
    cl_weight: 0.4
    probability_floor: 0
    ml-1m-paper: *small
    beauty-paper: *small
    yelp2018-lightgcn: {cl_weight: 0.8}
  LightGCNpp:
    <<: *short
    epochs: 30
    max_batches: 16
    learning_rate: 0.03
    eval_step: 3
    ml-1m-paper: {own_power: 0.5, neighbour_power: 0, table_share: 0}
    gowalla-lightgcn: &lightgcnpp
      {epochs: 80, max_batches: 32, learning_rate: 0.01, eval_step: 10, draw_users: true}
    yelp2018-lightgcn: {<<: *lightgcnpp, table_share: 0.1}
  FastNCL:  # SELFRec's settings; its sums over 2,048 pairs are four times those over 512
    <<: *short
    epochs: 32
    max_batches: 16
    learning_rate: 0.03
    eval_step: 4
    enable_amp: true
    variant: selfrec
    temperature: 0.05
    contrast_rows: 512
    structure_weight: 4.0e-6
    item_weight: 1.5
    prototype_weight: 4.0e-7
    n_prototypes: 2000
    warm_up_epochs: 24
    yelp2018-lightgcn: &ncl
      {epochs: 80, max_batches: 32, learning_rate: 0.025, eval_step: 10, warm_up_epochs: 76,
       contrast_rows: 256, structure_weight: 8.0e-6, prototype_weight: 8.0e-7}
    gowalla-lightgcn:
      {<<: *ncl, epochs: 50, learning_rate: 0.015, eval_step: 5, warm_up_epochs: 44}
  LightGCL:
    <<: *short
    epochs: 16
    max_batches: 16
    learning_rate: 0.03
    eval_step: 2
    contrast_rows: 512
    cl_weight: 0.2
    yelp2018-lightgcn: {epochs: 40, max_batches: 32, learning_rate: 0.015, eval_step: 5}
    gowalla-lightgcn: {epochs: 16, max_batches: 32, learning_rate: 0.025, eval_step: 4}
