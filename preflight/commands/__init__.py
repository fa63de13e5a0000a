"""What each subcommand does. These functions return values, and never print."""
