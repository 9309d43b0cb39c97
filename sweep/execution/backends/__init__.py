"""Back ends that execute task batches: local processes, MPI and Slurm."""
