"""Checkpoints: their format, safe loading, and other libraries' weights."""
