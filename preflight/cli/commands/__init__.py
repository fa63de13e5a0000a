"""The subcommands. Each is the function `command` in the file of its name."""
