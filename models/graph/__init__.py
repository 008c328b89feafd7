"""Knowledge graphs, their readers, and the edges that a convolution follows."""
