"""The demo's data: model-written titles and simulated users."""
