embedding_size: 64
n_layers: 2
reg_weight: ~                # empty: scaled to the data
cl_weight: ~                 # likewise
ib_weight: 0.01
temperature: 0.5
sparsity_weight: 1e-4
gate_low: -0.45
gate_high: 1.05
denoiser_table: start        # as in the authors' code; trained: the present table
contrast_rows: 4096

lr_schedule: constant
train_batch_size: 4096
max_batches: 200
epochs: 200
