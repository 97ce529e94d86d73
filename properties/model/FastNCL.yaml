embedding_size: 64
n_layers: 3
variant: authors
reg_weight: 1e-4
temperature: 0.1
contrast_rows: 4096
structure_weight: 1e-7       # on a sum over those rows
item_weight: 1.0
prototype_weight: 8e-8       # likewise
n_prototypes: 1000
warm_up_epochs: 20           # before the prototypes count

lr_schedule: constant
train_batch_size: 4096
max_batches: 400
