learning_rate: 1e-3
sampled_negatives: 0
cosine_scores: false
