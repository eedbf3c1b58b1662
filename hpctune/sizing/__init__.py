"""What to ask Slurm for: how a program scales, and the time and memory that it needs."""

EFFICIENCY = 0.7  # the least that advice accepts, by default
