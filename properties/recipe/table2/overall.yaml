# The protocol of the SIURec paper. The other files are the winners of benchmarks/studies/table2.yaml.
test_masks_valid: false
metrics: [Recall, NDCG]
topk: [20, 40]
valid_metric: NDCG@20
