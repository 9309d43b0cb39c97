"""Checks that a new table is input that a model can use."""
