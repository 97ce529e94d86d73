# From Xu et al., ICML 2023, and their code.
search_dropout: 0.5
sparsity: {LNAC: 0.5, XNAC: 0.001}

width: 256
dropout: 0.6
learning_rate: 4.150e-4
weight_decay: 1.125e-4
standardise: true
