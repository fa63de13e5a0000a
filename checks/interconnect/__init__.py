"""Checks of copies: in a device, to the host, and between devices."""
