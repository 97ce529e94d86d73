embedding_size: 128
unobserved_weight: 0.1       # the paper's alpha_0
reg_weight: ~                # lambda. Empty: such that a typical row's penalty is 8
reg_power: 1.0               # nu
sweeps: 16
cg_steps: 3

train_neg_sample_args: ~
epochs: 1
