"""The command line: it parses arguments, calls a command, and prints the result."""
