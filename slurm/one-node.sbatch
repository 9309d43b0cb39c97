#!/bin/bash
# A whole study on one node:  sbatch one-node.sbatch STUDY RUN
# If the job ends early, submit it again: finished work is kept.
#SBATCH --job-name=sweep
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
# Put `sweep` on the PATH here, with `module load` or `source …/bin/activate`.

# One worker starts for each allocated core. `exec` lets Slurm's last signal reach sweep, which then saves.
exec sweep run "$1" -o "$2"
