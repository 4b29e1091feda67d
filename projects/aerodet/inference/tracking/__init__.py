"""Following objects through a video, so that each is counted once."""
