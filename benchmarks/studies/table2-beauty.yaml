# The SIURec paper's Table 2. RecBole's three models draw nothing, and keep their defaults.
dataset: beauty-paper
recipe: table2
seeds: 3
models:
  LightGCN:
  SGL:
  SimGCL:
  XSimGCL:
  AdaGCL:
  DCCF:
  BOD:
  DirectAU:
  GraphAU:
  ProtoAU:
  AUPlus:
  SIURec:
  Pop: {seeds: 1}
  ItemKNN: {seeds: 1}
  EASE: {seeds: 1}
