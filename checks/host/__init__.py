"""Checks of the host itself: its folders and its memory."""
