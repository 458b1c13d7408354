"""Resolves a model's name to its spec, and config files and flags to that model's settings."""
