#!/bin/bash
# Follows array.sbatch. It runs the tasks of lost elements, then the later stages and the report.
#SBATCH --job-name=sweep-follow-up
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail
# Put `sweep` on the PATH here.

exec sweep run "$1" -o "$2"
