"""Scoring, in NumPy. Only `metric` imports PyTorch."""
