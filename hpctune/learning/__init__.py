"""Designs, search and statistics: arrays in, arrays out, no I/O."""
