# The protocol of the SIURec paper. benchmarks/studies/trials.yaml lists the settings tried.
test_masks_valid: false
metrics: [Recall, NDCG]
topk: [20, 40]
valid_metric: NDCG@20
