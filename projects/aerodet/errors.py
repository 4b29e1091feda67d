"""The error for bad input."""


class AerodetError(Exception):
    """Something the user can fix. Commands print the message alone, without a traceback."""

    def __init__(self, message: str) -> None:
        # PyTorch re-creates a loader worker's error with the worker's whole traceback as its message.
        super().__init__(message.rpartition(f"{type(self).__name__}: ")[2].strip())
