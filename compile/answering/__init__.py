"""The answer network: query spikes in, one graded spike for each entity out."""
