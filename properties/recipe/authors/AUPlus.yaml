learning_rate: 1e-3
n_layers: 3
gamma: 1.0
cl_weight: 0.5
