"""Steps of a heat equation in NumPy, as a scientist would write them. usage: cooling.py STEPS"""

import sys

import numpy as np

steps, plate = int(sys.argv[1]), np.random.default_rng(0).random((600, 600))
for step in range(1, steps + 1):
    around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
    plate[1:-1, 1:-1] += 0.2 * (around - 4 * plate[1:-1, 1:-1]) - 1e-4 * plate[1:-1, 1:-1] ** 2
    if step % 20 == 0:
        print(f"iteration {step}/{steps}  mean {plate.mean():.6f}")
