"""Tuning inside an application: the Tuner, and in native/ the C library."""
