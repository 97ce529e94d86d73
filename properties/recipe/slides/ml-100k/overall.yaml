# The protocol of "Unified Loss Optimization for Multi-Relational Recommendation" (A. Ricchiuti).
# It validates against 100 sampled negatives, which gives far higher figures than ranking all items.
# The slides set those figures against fully ranked baselines.
keep_unlinked_items: false
metrics: [Recall, Precision, NDCG, MRR, Hit]
topk: [5, 10, 20]
valid_metric: Recall@10
