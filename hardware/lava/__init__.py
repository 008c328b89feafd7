"""A network as Lava processes. Only `worker` imports Lava; the rest plans its work and reads it."""
