"""The final model and its serialization."""
