"""Where tasks execute: a local pool, MPI ranks or Slurm jobs. No statistics."""
