"""Job history, as `sacct -P` prints it."""
