"""Slurm: a coordinator job runs the study, array elements help with long batches, and standbys replace it."""
