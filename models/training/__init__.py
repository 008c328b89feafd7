"""The training loop, its losses and the search for settings."""
