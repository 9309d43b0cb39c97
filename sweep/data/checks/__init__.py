"""Checks for identifiers and target leakage."""
