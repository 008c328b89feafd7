"""The terms of a score, one to a module."""
