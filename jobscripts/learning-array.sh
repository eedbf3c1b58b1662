#!/bin/bash
# A job array that needs no campaign: its first tasks share the search, and the rest use the winner.
#
#   sbatch jobscripts/learning-array.sh
#
#SBATCH --array=0-59%8 --ntasks=1 --cpus-per-task=2 --time=5

# exec, so that Slurm's signals reach the program.
exec hpctune run --learn campaigns/stencil.toml --kb stencil.h5 --input n=256 -- \
  '{build_dir}/stencil' --size '{n}' --sweeps '{sweeps}' --omega '{omega}'
