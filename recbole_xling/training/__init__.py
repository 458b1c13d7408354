"""Trains a model, and writes the files of a run."""
