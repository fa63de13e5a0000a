"""`preflight explain`: bytes (source) -> hits (scan) -> sightings (ledger) -> findings (reason)."""
