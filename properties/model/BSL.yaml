embedding_size: 64
n_layers: 2
reg_weight: 1e-5
temperature: 0.15
negative_weight: 1.0         # 1: the plain softmax loss
contrast_rows: 2048          # a larger batch is cut into softmaxes of at most so many pairs
sampled_negatives: ~         # empty: scaled to the data
cosine_scores: ~             # likewise

lr_schedule: constant
max_batches: 400
train_neg_sample_args: ~
stopping_step: 50
