"""The stored formats of a model: `model/` and the checkpoint."""
