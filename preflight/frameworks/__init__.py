"""Runs a little work through the job's own framework, in the job's own interpreter."""
