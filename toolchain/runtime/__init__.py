"""A loaded model or program, and the engines that run it."""
