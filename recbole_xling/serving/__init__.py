"""Recommending with a run's model/ directory, for articles and users that it never saw."""
