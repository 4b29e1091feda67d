"""Faster forms of layers, and the one place that chooses among them by device."""
