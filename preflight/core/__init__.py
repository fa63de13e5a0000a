"""The data types that every other package shares. Nothing here does any I/O."""
