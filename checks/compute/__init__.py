"""Checks that run work on a device, and verify the results on the host."""
