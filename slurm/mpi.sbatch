#!/bin/bash
# A whole study across nodes:  sbatch mpi.sbatch STUDY RUN
# Only the first rank reads and writes files. If a node dies, Slurm requeues the job and the run resumes.
#SBATCH --job-name=sweep
#SBATCH --ntasks=64
#SBATCH --cpus-per-task=1
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
# Put `sweep` and the site's MPI on the PATH here.

# The plugin must match the MPI library: pmi2 for MPICH and Intel MPI, pmix for Open MPI.
# Without --kill-on-bad-exit, the other ranks would wait for a dead one until the time limit.
export SLURM_EXPORT_ENV=ALL
for _ in 1 2 3 4; do
    srun --mpi="${SLURM_MPI_TYPE:-pmi2}" --kill-on-bad-exit sweep run "$1" -o "$2" && exit || status=$?
    # After a killed rank, resume in the same allocation. After an error or `sweep cancel`, end the job.
    ((status > 128)) && ! sweep status "$2" | grep '^cancelled' || break
done
exit "$status"
