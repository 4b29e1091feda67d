"""Tensor functions."""
