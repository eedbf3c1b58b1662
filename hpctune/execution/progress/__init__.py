"""Watches a trial's progress lines, and ends the trial once its speed is known."""
