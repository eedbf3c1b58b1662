"""Designs, models, clusterings and predictions that others supply."""
