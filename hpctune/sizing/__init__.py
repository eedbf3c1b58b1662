"""What to ask Slurm for: how a program scales, and the time and memory that it needs."""
