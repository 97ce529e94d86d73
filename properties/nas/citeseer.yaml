# From Xu et al., ICML 2023, and their code.
search_dropout: 0.6
sparsity: {LNAC: 0.2, XNAC: 4}

width: 64  # as in their code; the paper has 512
dropout: 0.5
learning_rate: 5.937e-3
weight_decay: 2.007e-5
standardise: true  # they do so on Cora only; it gains 2 points on validation here
