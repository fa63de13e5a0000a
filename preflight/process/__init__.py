"""Child processes under deadlines: the only place where vendor code runs."""
