# Defaults for every model, on top of RecBole's. `recbole-siurec train --help` describes each key.

model: SIURec
dataset: ml-100k

# Reading data. An empty value means that the reader works it out.
format: auto
encoding: ~
field_separator: ~
header: ~
sheet: ~
user_column: ~
item_column: ~
rating_column: ~
time_column: ~
time_format: ~
keep_unlinked_items: true

# A real log
predict: auto
split_dates: ~
horizon: ~
repeats: auto
dislikes: drop
outliers: drop
weight_column: ~
event_column: ~
event_weights: ~
order_column: ~
session_column: ~
catalog: ~
filter_only: auto
user_table: ~

# Databases
table: ~
query: ~
catalog_table: ~
catalog_query: ~
user_table_name: ~
user_table_query: ~

# Evaluation
split_seed: ~
topk: [10, 20]
valid_metric: NDCG@10
test_masks_valid: true
train_fraction: 1.0
train_noise: 0.0

# Training
backend: auto
min_steps: 0
refit: false
check_memory: true
tensorboard: ~

# Several processes, as in RecBole's run_recbole.py
nproc: 1
world_size: -1
group_offset: 0
ip: localhost
port: 5678
