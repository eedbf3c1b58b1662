"""Prints a step every 20 ms, into the output or a file, and never flushes."""

import itertools
import sys
import time
from pathlib import Path

with Path(sys.argv[1]).open("w") if sys.argv[1:] else sys.stdout as log:
    for step in itertools.count(1):
        time.sleep(0.02)
        print("step", step, file=log)
