"""From knowledge to a tuned command and environment."""
