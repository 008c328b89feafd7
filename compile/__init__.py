"""From a trained model to a placed integer program, and on to other formats."""
