# The paper's split: 5-core, then 8:1:1 by time within each user.
user_inter_num_interval: "[5,inf)"
item_inter_num_interval: "[5,inf)"
eval_args:
  split: {RS: [0.8, 0.1, 0.1]}
  group_by: user
  order: TO
