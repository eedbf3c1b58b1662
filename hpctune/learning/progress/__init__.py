"""A program's steady rate, from the times at which its progress lines arrive."""
