"""`preflight history`: summarises one history file or many, or clears a device in one."""
