# The defaults of `nas`. recbole_siurec/node_search/settings.py describes each key.
seed: 2020
use_gpu: true
gpu_id: 0
backend: auto
state: info
n_layers: 3
architecture: ~
softmax_over: receiver

init: orthogonal
search_width: 32
search_dropout: 0.5
search_steps: 100
search_rate: 3e-4
search_weight_decay: 1e-3
sparsity: {LNAC: 0.2, XNAC: 0.2}
settled: 0.9
search_on_valid: false
shortlist: 12
halving_epochs: 25
random_trials: 100
trial_epochs: 100

width: 64
dropout: 0.5
learning_rate: 5e-3
weight_decay: 5e-4
standardise: true  # without it, the small outputs of geniepath can stall the training
epochs: 400
stopping_step: 0
