#!/usr/bin/env bash
# sbatch launch/slurm.sbatch JOB [OPTION...]
#
# Five minutes before the time limit the ranks write a checkpoint and stop. Submit the same line again, with any other
# number of nodes, to go on. Options to sbatch override those below, and WEFT names the program.
#SBATCH --job-name=weft
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

exec srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" "${WEFT:-build/weft}" train "$@"
