"""Scores logged impressions, and computes metrics and confidence intervals."""
