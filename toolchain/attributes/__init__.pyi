from .grid import study
from .heads import predict, train

__all__ = ["predict", "study", "train"]
