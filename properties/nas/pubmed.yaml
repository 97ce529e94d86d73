# From Xu et al., ICML 2023, and their code.
softmax_over: sender
search_dropout: 0.6
sparsity: {LNAC: 0, XNAC: 0.8}

width: 64
dropout: 0.5
learning_rate: 2.408e-3
weight_decay: 8.850e-5
standardise: false
