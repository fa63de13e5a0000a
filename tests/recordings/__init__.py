"""Readings from real machines, which the stand-in libraries replay."""
