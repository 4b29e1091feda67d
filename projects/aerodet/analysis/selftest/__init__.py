"""`aerodet selftest`: whether this machine computes what it should, with no data and no download."""
