learning_rate: 0.1
n_layers: 3
gamma: 0.4
