"""The answer network: a query's spikes in, and one graded spike for each entity out."""
