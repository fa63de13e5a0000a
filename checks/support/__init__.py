"""References and comparisons that checks share."""
