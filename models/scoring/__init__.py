"""From vectors to scores, ranks and probabilities. Needs no torch."""
