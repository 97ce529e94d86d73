# Default search spaces of RecBole's own models, in the format of hyper.test.

BPR: &rate_and_decay |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  weight_decay choice [0, 1e-7, 1e-6, 1e-5, 1e-4]
EASE: |
  reg_weight choice [3, 10, 30, 100, 250, 500, 1000, 3000, 10000]
ItemKNN: |
  k choice [10, 30, 100, 300, 1000]
  shrink choice [0, 1, 10, 100]
NeuMF: |
  learning_rate choice [1e-4, 3e-4, 1e-3, 3e-3]
  dropout_prob choice [0, 0.1, 0.3, 0.5]
  mlp_hidden_size choice [[64, 32], [128, 64], [128, 64, 32]]
MultiVAE: |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  dropout_prob choice [0.1, 0.3, 0.5, 0.7]
  anneal_cap choice [0, 0.2, 0.5, 1]
MultiDAE: |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  dropout_prob choice [0.1, 0.3, 0.5, 0.7]
NGCF: |
  learning_rate choice [3e-4, 1e-3, 3e-3]
  reg_weight choice [1e-6, 1e-5, 1e-4, 1e-3]
  message_dropout choice [0, 0.1, 0.3]
  hidden_size_list choice [[64], [64, 64], [64, 64, 64]]
LightGCN: |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  n_layers choice [1, 2, 3, 4]
  reg_weight choice [1e-5, 1e-4, 1e-3, 1e-2]

CFKG: *rate_and_decay
CKE: |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  reg_weights choice [[1e-3, 1e-3], [1e-2, 1e-2], [0.1, 0.1]]
  kg_embedding_size choice [16, 32, 64, 128]
KGAT: |
  learning_rate choice [3e-4, 1e-3, 3e-3]
  reg_weight choice [1e-6, 1e-5, 1e-4]
  mess_dropout choice [0, 0.1, 0.3]
  layers choice [[64], [64, 32], [64, 32, 16]]
KGCN: &neighbourhoods |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  reg_weight choice [1e-7, 1e-5, 1e-3]
  neighbor_sample_size choice [2, 4, 8]
  aggregator choice [sum, neighbor, concat]
KGNNLS: *neighbourhoods
KGIN: |
  learning_rate choice [1e-4, 1e-3, 3e-3]
  context_hops choice [1, 2, 3]
  n_factors choice [2, 4, 8]
  node_dropout_rate choice [0.1, 0.3, 0.5]
KTUP: |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  margin choice [0.5, 1, 2]
  L1_flag choice [false, true]
MCCLK: |
  learning_rate choice [1e-4, 1e-3, 3e-3]
  alpha choice [0.05, 0.1, 0.3]
  node_dropout_rate choice [0.1, 0.3, 0.5]
MKR: |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  reg_weight choice [1e-8, 1e-6, 1e-4]
  low_layers_num choice [1, 2, 3]
RippleNet: |
  learning_rate choice [3e-4, 1e-3, 3e-3, 1e-2]
  n_hop choice [1, 2, 3]
  n_memory choice [16, 32, 64]
GRU4Rec: |
  learning_rate choice [0.0005, 0.001, 0.003]
  dropout_prob choice [0.1, 0.3, 0.5]
  num_layers choice [1, 2]
SASRec: |
  learning_rate choice [0.0005, 0.001, 0.003]
  hidden_dropout_prob choice [0.2, 0.5]
  attn_dropout_prob choice [0.2, 0.5]
  n_layers choice [1, 2]
