"""Searching settings on validation."""
