#!/bin/bash
# A tuned OpenMP job, from the knowledge that campaign.sh leaves in stencil.h5.
#
#   sbatch jobscripts/openmp.sh [SIZE]
#
#SBATCH --ntasks=1 --cpus-per-task=2 --time=5

exec hpctune run --kb stencil.h5 --input "n=${1:-256}" --policy auto -- \
  '{build_dir}/stencil' --size '{n}' --sweeps '{sweeps}' --omega '{omega}'
