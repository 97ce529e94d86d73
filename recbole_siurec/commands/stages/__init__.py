"""The trainings that make up one run, and the writing of that run's folder.

`run_folder.train_into` claims the folder and stores everything. What it trains is decided by a
`train.Stages`, of which `fit` and `update` have their own.
"""
