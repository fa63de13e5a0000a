"""The code that runs in a worker process."""

SERVICE = f"{__name__}.service"
