"""Feeds RecBole's own models, unmodified, with the protocol's data."""
