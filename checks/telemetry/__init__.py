"""Checks that judge what a device reports about itself. They need no context."""
