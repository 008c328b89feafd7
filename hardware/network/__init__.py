"""The integer network that every engine runs: its neurons, edges and number formats."""
