"""The embedding network: a model's layers as populations, and vectors from its output."""
