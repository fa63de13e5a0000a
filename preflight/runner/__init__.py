"""The supervisor: discovery, one worker a device, and the verdict."""
