"""Graphs, encoders, decoders, training and ranking. Knows nothing of chips or Lava."""
