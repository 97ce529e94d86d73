# A small study of the model in new_loss.py. docs/reference/settings.md explains the keys.
datasets: [ml-100k]
seeds: 3
reference: Pulled
tune: {max_evals: 3}
columns: [recall@20, ndcg@20]
settings: {epochs: 12}
models:
  Pulled: {model: "new_loss.py:Pulled"}
  SIURec:
  EASE: {seeds: 1}
sweeps:
  pull: {model: Pulled, values: [0, 0.1, 1]}
  train_noise: {model: [Pulled, EASE], values: [0, 0.1, 0.2]}
