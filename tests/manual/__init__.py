"""Runs the commands in the README and the guides. docs/project/development.md has the notation."""
