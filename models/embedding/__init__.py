"""An embedding as plain values, and its kernels. Needs no torch."""
