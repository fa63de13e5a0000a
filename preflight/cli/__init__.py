"""The command line: it parses options and prints, and nothing else."""
