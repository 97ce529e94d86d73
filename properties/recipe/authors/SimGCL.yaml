learning_rate: 1e-3
cl_weight: 0.5
