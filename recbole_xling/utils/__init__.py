"""General-purpose helpers that know nothing about recommendation."""
