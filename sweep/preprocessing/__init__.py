"""Encoding and imputation, fitted on training rows only."""
