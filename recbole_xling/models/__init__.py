"""The models, one package each, with their base classes and shared components."""
