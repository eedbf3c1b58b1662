"""`threads train`: a campaign of programs beside workloads, and the experts that it teaches."""
