#!/bin/bash
# A long run of argon.in, with the best configuration that fits the allocation.
#
#   hpctune campaign submit lammps.toml -- --wait     # once, to make lammps.h5
#   sbatch $(hpctune best lammps.h5 --sbatch) production.sh [STEPS]
#
#SBATCH --ntasks=2 --time=10
set -euo pipefail

# Without lammps.h5 the job gets no [env], and takes these and the defaults below.
export SLURM_MPI_TYPE=pmix OMP_NUM_THREADS=1

log=argon-$SLURM_JOB_ID.log
hpctune run --kb lammps.h5 --input cells=10 --default skin=2.0 --default every=1 \
  --default sort=1000 --default newton=on --default pair=lj/cut \
  -- '{launch}' lmp -in argon.in -log "$log" -screen none -var steps "${1:-3000}" \
  -var cells '{cells}' -var skin '{skin}' -var every '{every}' -var sort '{sort}' \
  -var newton '{newton}' -var pair '{pair}'
grep -E '^(Loop time|Dangerous builds|Energy per atom)' "$log"

# A long run can meet a faster atom than any trial did.
if ! grep -qx 'Dangerous builds = 0' "$log"; then
  echo "Pairs may have been missed: take the riskiest skin or interval out of lammps.toml." >&2
  exit 1
fi
