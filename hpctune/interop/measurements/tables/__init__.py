"""Measurements in tables: our own CSV, and those of other tools."""
