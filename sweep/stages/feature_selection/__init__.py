"""Screening, ranking and selecting variables."""
