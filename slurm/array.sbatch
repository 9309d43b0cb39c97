#!/bin/bash
# The search as a job array, for schedulers or sites where `sweep submit` does not fit.
#
#   array=$(sbatch --parsable array.sbatch STUDY RUN)
#   sbatch --dependency="afterany:$array" follow-up.sbatch STUDY RUN
#
# A race has one batch per round: submit one array for each, each with afterany on the one before.
#SBATCH --job-name=sweep-array
#SBATCH --array=1-100
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail
# Put `sweep` on the PATH here, with `module load` or `source …/bin/activate`.

# Shards are numbered from 1, wherever the array's indices start.
first=$SLURM_ARRAY_TASK_MIN step=${SLURM_ARRAY_TASK_STEP:-1}
shard=$(((SLURM_ARRAY_TASK_ID - first) / step + 1)) shard_count=$(((SLURM_ARRAY_TASK_MAX - first) / step + 1))

# Each element runs its shard of the first unfinished batch. RUN must be on a shared file system.
exec sweep run "$1" -o "$2" --share "$shard/$shard_count"
