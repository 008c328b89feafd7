"""The two ways to run a network; both give the same spikes."""
