"""Engines train batches of networks. `registry.get_engine_provider` selects one from the training settings."""
