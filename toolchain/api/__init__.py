"""The functions behind the commands. They take paths or loaded objects, and print nothing."""
