"""What a run is: a config, a checkpoint, flags and data, decided once."""
