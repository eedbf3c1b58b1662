"""The job's command: its wrappers, its launcher and its program, read and rewritten."""
