"""Hyperparameter search: scoring candidates on inner splits, and selecting the best."""
