"""The sparsity report: its figures, its plots and its page."""
