#!/bin/bash
# A tuned MPI job with a deck: HPL, with the best configuration that fits the allocation.
#
#   sbatch jobscripts/campaign.sh campaigns/hpl/hpl.toml     # once, to make hpl.h5
#   sbatch $(hpctune best hpl.h5 --sbatch) jobscripts/mpi-deck.sh
#
#SBATCH --ntasks=2 --time=5
set -euo pipefail

# --launcher tells `render` that the sizes are free too. `run` then reuses its choice.
tuning=(--kb "$PWD/hpl.h5" --input n=1000 --launcher srun)
deck=$PWD/campaigns/hpl/hpccinf.in
mkdir -p "hpl-$SLURM_JOB_ID"
cd "hpl-$SLURM_JOB_ID"
hpctune render "${tuning[@]}" "$deck" >hpccinf.txt
hpctune run "${tuning[@]}" -- '{launch}' hpcc
grep -E '^HPL_(NB|nprow|npcol|Tflops)=' hpccoutf.txt
