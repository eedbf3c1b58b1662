"""MPI ranks that note their shared memory, and all print a step every 20 ms."""

import itertools
import re
import time
from pathlib import Path

from mpi4py import MPI

mapped = re.findall(r"(?m)/dev/shm/\S+\n", Path("/proc/self/maps").read_text())
with Path("segments").open("a") as segments:
    segments.writelines(mapped)
for step in itertools.count(1):
    time.sleep(0.02)
    MPI.COMM_WORLD.barrier()
    print(f"step {step}\n", end="")
