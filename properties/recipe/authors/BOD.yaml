learning_rate: 1e-3
uniformity_weight: 0.5
