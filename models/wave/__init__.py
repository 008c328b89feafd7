"""The wave: a spiking convolution that starts at the subject of a query."""
