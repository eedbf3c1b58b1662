"""hpctune makes Slurm jobs faster without touching their source."""

# Import nothing here: `hpctune run` and `env` start with every job.
