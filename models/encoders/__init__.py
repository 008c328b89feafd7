"""Torch modules that turn a graph into one vector per entity."""
