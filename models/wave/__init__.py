"""The wave: a spiking convolution that starts at the anchor of a query. Needs no torch."""
