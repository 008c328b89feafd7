"""Writers for other software. Each refuses what its format would compute differently."""
