filter_order: 8              # the paper's K
flatness: 1.5                # phi
svd_rank: 512                # eta
ideal_weight: 0.2            # alpha
popularity_power: 0.4        # beta

train_neg_sample_args: ~
epochs: 1
