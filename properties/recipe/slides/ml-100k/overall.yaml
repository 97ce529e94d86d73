# The protocol of "Unified Loss Optimization for Multi-Relational Recommendation" (A. Ricchiuti).
keep_unlinked_items: false
metrics: [Recall, Precision, NDCG, MRR, Hit]
topk: [5, 10, 20]
valid_metric: Recall@10
