"""What tuning has cost and saved."""
