"""`kgc attributes`: predict node attributes from embeddings."""

from kgc.attributes.grid import study
from kgc.attributes.heads import predict, train

__all__ = ["predict", "study", "train"]
