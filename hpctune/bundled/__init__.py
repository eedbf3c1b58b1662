"""The examples, job scripts and plugin sources that an installation carries."""
