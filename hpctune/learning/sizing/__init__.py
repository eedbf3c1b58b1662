"""Models of a run's time by its nodes, and of the time and memory that it may need."""
