"""Data sets as downloaded. Only `dataset`, `sampler` and `transforms` import PyTorch."""
