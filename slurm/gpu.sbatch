#!/bin/bash
# A whole study on a node's GPUs:  sbatch gpu.sbatch STUDY RUN
# The study needs engine = "torch" and device = "cuda" under [training].
#SBATCH --job-name=sweep
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=4
#SBATCH --gres=gpu:1
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
# Put `sweep`, with the torch extra, on the PATH here.

# One worker starts for each allocated GPU.
exec sweep run "$1" -o "$2"
