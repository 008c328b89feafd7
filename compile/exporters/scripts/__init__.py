"""Scripts that are exported as they stand. They run without kgc, and kgc does not import them."""
