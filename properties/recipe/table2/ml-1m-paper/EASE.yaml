reg_weight: 3000
