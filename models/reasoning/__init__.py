"""What is probably true of a graph: its regularities, its schema, and probabilities."""
