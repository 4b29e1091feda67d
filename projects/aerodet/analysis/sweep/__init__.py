"""Running every row of a study, and reporting them together."""
