"""From a running job's own command to a campaign, and back to its real run."""
