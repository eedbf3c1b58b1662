"""One trial, and the executors that run many."""
