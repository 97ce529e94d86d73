"""The built-in models, each beside its settings, its trainer and its scorer.

`properties/models.yaml` says where each class is, and `properties/model` holds their defaults.
"""
