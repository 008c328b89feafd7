"""From scores to probabilities, suggestions, audits and explanations."""
