"""Training and testing. The loop, the hooks and the optimizer are MMEngine parts that also work one at a time."""
