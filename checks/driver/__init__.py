"""Checks of a vendor's installation. They run even if its driver does not start."""
