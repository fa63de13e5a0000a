"""`preflight fleet`: gathers the reports of many hosts or reads them, and merges them."""
