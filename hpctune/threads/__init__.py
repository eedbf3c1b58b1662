"""Checking which OpenMP regions may be resized. `native/` is the library that jobs preload."""
