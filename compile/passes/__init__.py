"""Each pass takes a network and returns a new one that computes the same first spikes."""
