# The SIURec paper's Table 2. RecBole's three models keep their defaults.
dataset: ml-1m-paper
recipe: table2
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
  Pop:
  ItemKNN:
  EASE:
