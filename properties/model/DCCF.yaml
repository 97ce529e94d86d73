embedding_size: 64
n_layers: 2
n_intents: 128
reg_weight: ~                # on a sum over the batch. Empty: scaled to the data
intent_reg_weight: 5e-3
cl_weight: ~                 # empty: scaled to the data
temperature: 0.2
contrast_rows: 10240

lr_schedule: constant
train_batch_size: 10240
max_batches: ~
