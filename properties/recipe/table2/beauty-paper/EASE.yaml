reg_weight: 100
