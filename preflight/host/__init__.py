"""Readings of the host, from /proc and /sys. They run in workers."""
