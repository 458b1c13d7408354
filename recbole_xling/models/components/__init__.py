"""Layers and tensor operations that models share."""
