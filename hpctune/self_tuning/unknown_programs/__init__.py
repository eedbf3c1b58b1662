"""Finds the progress line of a program that has no recipe."""
