# The protocol of the SIURec paper.
test_masks_valid: false
metrics: [Recall, NDCG]
topk: [20, 40]
valid_metric: NDCG@20
