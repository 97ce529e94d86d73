learning_rate: 1e-3
gamma: 1.0
