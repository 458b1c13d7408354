"""Counts a site's traffic as of any timestamp, for the live track."""
