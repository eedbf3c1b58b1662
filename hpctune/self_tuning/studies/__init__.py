"""What earlier jobs have found, and how jobs share one knowledge base."""
