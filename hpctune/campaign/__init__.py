"""The campaign loop, and what surrounds one run of it."""
