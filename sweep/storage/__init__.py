"""The run folder: frozen inputs, checkpoints, attempts and results."""
