"""Typed settings, and the parsing of config files and flags. Nothing here imports PyTorch."""
