#!/bin/bash
# A job array in which each task gets the best configuration for its own input, from stencil.h5.
#
#   sbatch jobscripts/array.sh
#
#SBATCH --array=0-2 --ntasks=1 --cpus-per-task=2 --time=5

sizes=(128 256 384)
exec hpctune run --kb stencil.h5 --input "n=${sizes[SLURM_ARRAY_TASK_ID]}" -- \
  '{build_dir}/stencil' --size '{n}' --sweeps '{sweeps}' --omega '{omega}'
