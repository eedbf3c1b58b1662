"""Says what is plainly wrong with the way in which a job runs its program."""

# Import nothing here: `tasks` runs without hpctune's dependencies.
