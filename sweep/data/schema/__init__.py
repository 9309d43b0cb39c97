"""Column types and cell values."""
