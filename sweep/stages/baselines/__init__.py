"""Baseline models, tuned and tested on the same folds as the network."""
