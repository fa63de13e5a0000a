"""Trials of trust: `python -m tests.trust [NAME...]`. Each returns a tally and what went wrong."""
