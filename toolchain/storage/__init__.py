"""The files that kgc writes, and how it opens its own again."""
