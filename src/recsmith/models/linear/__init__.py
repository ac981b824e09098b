"""Models whose scores are a history times a matrix of weights."""
