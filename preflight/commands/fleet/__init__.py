"""`preflight fleet`: reports (gather or stored) -> hosts -> one summary -> a format."""
