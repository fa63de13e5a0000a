"""Importing the real one gives torch its `npu`."""
