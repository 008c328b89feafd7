"""What a chip can hold, and what a run on it costs."""
