"""Long reliability campaigns. Each returns a tally, and a list of what went wrong."""
