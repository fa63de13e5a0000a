"""The code that runs in a worker process."""

SERVICE = f"{__name__}.service"
PRELOAD = f"{__name__}.preload"
