"""The allocation, job queries and submission."""
