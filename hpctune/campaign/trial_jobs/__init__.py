"""Trials in Slurm jobs of their own size. No job leads: each plans and submits in its turn."""
