learning_rate: 1e-3
reg_weight: 2.5e-5
cl_weight: 0.1
temperature: 1.0
