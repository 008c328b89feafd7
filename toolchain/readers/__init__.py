"""Reading the graphs and lists that users bring."""
