method: NDPP
embedding_size: 30           # the rank
skew_rank: 30
max_basket_size: ~           # empty: half the rank
reg_weight: 10.0
negative_ratio: 0.5
negative_weight: 0.5

learning_rate: 0.05
lr_schedule: cosine
train_batch_size: 512        # baskets; fewer if an epoch would have under ten steps
train_neg_sample_args: ~
epochs: 12
eval_step: 3
