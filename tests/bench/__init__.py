"""Benchmarks: `python -m tests.bench [NAME...]`. Each prints ratios measured in one run."""
