"""Training settings, the kinds of model, and the defaults for a graph."""
