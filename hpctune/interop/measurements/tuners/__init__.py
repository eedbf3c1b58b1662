"""The files that other tuners keep their results in."""
