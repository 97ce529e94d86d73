embedding_size: 64
n_layers: 2
n_intents: 128
reg_weight: 2.5e-5           # on a sum over the batch: a larger batch makes it stronger
intent_reg_weight: 5e-3
cl_weight: 0.1
temperature: 1.0
contrast_rows: 10240

lr_schedule: constant
train_batch_size: 10240
max_batches: ~
