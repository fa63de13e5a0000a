"""`--history`: stores each run, and compares it with the earlier ones."""
