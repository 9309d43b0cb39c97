"""The study file: one module per group of tables."""
