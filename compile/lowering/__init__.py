"""Each term of a score as a part of the answer network, one to a module."""
