"""First spikes of non-leaky integrate-and-fire neurons, with gradients."""
