learning_rate: 1e-3
reg_weight: 1e-5
cl_weight: 0.1
