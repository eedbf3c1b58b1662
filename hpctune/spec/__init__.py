"""The campaign file, the space, expressions and placeholders."""
