"""Learning from production runs, which share one knowledge base and have no coordinator."""
